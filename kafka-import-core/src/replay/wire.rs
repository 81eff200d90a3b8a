//! Requests and responses as they are framed on a connection.

use std::io;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, FetchResponse, ListOffsetsResponse, MetadataResponse,
    OffsetForLeaderEpochResponse, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, decode_request_header_from_buffer};
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_REQUEST: usize = 16 << 20;

/// One request.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// The node that it was sent to.
    pub node: i32,
    pub api: ApiKey,
    pub version: i16,
    correlation_id: i32,
    body: Bytes,
}

#[derive(Debug)]
pub(crate) enum Response {
    ApiVersions(ApiVersionsResponse),
    Metadata(MetadataResponse),
    ListOffsets(ListOffsetsResponse),
    Fetch(FetchResponse),
    OffsetForLeaderEpoch(OffsetForLeaderEpochResponse),
}

impl Call {
    pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin), node: i32) -> io::Result<Self> {
        let size = stream.read_u32().await? as usize;
        if !(8..=MAX_REQUEST).contains(&size) {
            return Err(io::Error::other(format!("no request has {size} bytes")));
        }
        let mut frame = vec![0; size];
        stream.read_exact(&mut frame).await?;
        let mut body = Bytes::from(frame);
        let header = decode_request_header_from_buffer(&mut body).map_err(io::Error::other)?;
        Ok(Self {
            node,
            api: ApiKey::try_from(header.request_api_key)
                .map_err(|_| io::Error::other("unknown API"))?,
            version: header.request_api_version,
            correlation_id: header.correlation_id,
            body,
        })
    }

    pub(crate) fn request<R: Decodable>(&self) -> io::Result<R> {
        R::decode(&mut self.body.clone(), self.version).map_err(io::Error::other)
    }

    /// The whole frame that answers this call with `body` in the layout of `version`.
    pub(crate) fn frame(&self, body: &impl Encodable, version: i16) -> io::Result<Bytes> {
        let mut frame =
            Vec::with_capacity(16 + body.compute_size(version).map_err(io::Error::other)?);
        frame.put_u32(0);
        ResponseHeader::default()
            .with_correlation_id(self.correlation_id)
            .encode(&mut frame, self.api.response_header_version(version))
            .and_then(|()| body.encode(&mut frame, version))
            .map_err(io::Error::other)?;
        let size = i32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        Ok(frame.into())
    }
}

impl Response {
    pub(super) fn encode(&self, call: &Call) -> io::Result<Bytes> {
        match self {
            // A refusal has the layout of v0, the only one that every client can read.
            Self::ApiVersions(body) if body.error_code != 0 => call.frame(body, 0),
            Self::ApiVersions(body) => call.frame(body, call.version),
            Self::Metadata(body) => call.frame(body, call.version),
            Self::ListOffsets(body) => call.frame(body, call.version),
            Self::Fetch(body) => call.frame(body, call.version),
            Self::OffsetForLeaderEpoch(body) => call.frame(body, call.version),
        }
    }
}
