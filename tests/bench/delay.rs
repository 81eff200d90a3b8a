//! `delay LISTEN TARGET MILLISECONDS` is a TCP proxy that adds that much to every round trip.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::sync_channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [listen, target, delay] = &args[..] else {
        return Err("usage: delay LISTEN TARGET MILLISECONDS".into());
    };
    let (target, round_trip) = (target.parse()?, Duration::from_millis(delay.parse()?));
    for client in TcpListener::bind(listen)?.incoming() {
        let client = client?;
        spawn(move || connect(client, target, round_trip));
    }
    Ok(())
}

fn connect(client: TcpStream, target: SocketAddr, round_trip: Duration) -> io::Result<()> {
    // TCP's handshake.
    sleep(round_trip);
    let server = TcpStream::connect(target)?;
    let (from, to) = (client.try_clone()?, server.try_clone()?);
    spawn(move || forward(from, to, round_trip / 2));
    forward(server, client, round_trip / 2)
}

/// Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth.
fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, in_flight) = sync_channel(4096);
    spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            if sender.send((Instant::now() + delay, buffer[..size].to_vec())).is_err() {
                break;
            }
        }
    });
    for (due, bytes) in in_flight {
        sleep(due.saturating_duration_since(Instant::now()));
        to.write_all(&bytes)?;
    }
    to.shutdown(Shutdown::Write)
}
