//! Determines a client's address behind trusted proxies.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header;
use ipnet::IpNet;

pub(crate) struct ClientIpResolver {
    trusted_proxies: Vec<IpNet>,
    hasher: RandomState,
}

impl ClientIpResolver {
    pub fn new(trusted_proxies: Vec<IpNet>) -> Self {
        Self { trusted_proxies, hasher: RandomState::new() }
    }

    /// The nearest hop that is not a trusted proxy. `X-Forwarded-For` entries to its left are unverified.
    pub fn resolve_ip(&self, request: &HttpRequest) -> IpAddr {
        let header_values: Vec<_> = request
            .headers()
            .get_all(header::X_FORWARDED_FOR)
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect();
        let mut hops = header_values
            .iter()
            .flat_map(|value| value.split(','))
            .rev()
            .map_while(|hop| parse_hop(hop.trim()));
        let mut client_ip =
            request.peer_addr().map_or(Ipv6Addr::UNSPECIFIED.into(), |peer| peer.ip()).to_canonical();
        while self.trusted_proxies.iter().any(|proxy| proxy.contains(&client_ip))
            && let Some(hop) = hops.next()
        {
            client_ip = hop.to_canonical();
        }
        match client_ip {
            // One subscriber has a whole /64 prefix.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }

    /// A hash of the client's address, under a random key of this process.
    pub fn hash_ip(&self, request: &HttpRequest) -> u64 {
        self.hasher.hash_one(self.resolve_ip(request))
    }
}

fn parse_hop(hop: &str) -> Option<IpAddr> {
    hop.parse().ok().or_else(|| hop.parse::<SocketAddr>().ok().map(|socket| socket.ip()))
}
