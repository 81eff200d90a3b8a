//! Turns the bytes of a message into logs.
