//! Tests of the gateway. Providers are scripted, on loopback.

mod bench;
mod dialects;
mod limits;
mod protocols;
mod resilience;
