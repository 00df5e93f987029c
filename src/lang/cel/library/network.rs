//! IP addresses and CIDR ranges.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Answer, Call, invalid};
use crate::lang::cel::value::Evaluated;
use crate::lang::cel::value::Value::{self, Bool, Int, Ip, Str};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cidr {
    address: IpAddr,
    prefix: u32,
}

impl Cidr {
    fn parse(text: &str) -> Evaluated<Cidr> {
        let (written, length) = text.split_once('/').unwrap_or((text, ""));
        let address = address(written)?;
        let is_valid = |it: &u32| *it <= if address.is_ipv4() { 32 } else { 128 } && it.to_string() == length;
        Ok(Cidr { address, prefix: length.parse().ok().filter(is_valid).ok_or_else(|| invalid("a CIDR range"))? })
    }

    fn mask(self, address: IpAddr) -> IpAddr {
        match address {
            IpAddr::V4(address) => Ipv4Addr::from(address.to_bits() & !u32::MAX.unbounded_shr(self.prefix)).into(),
            IpAddr::V6(address) => Ipv6Addr::from(address.to_bits() & !u128::MAX.unbounded_shr(self.prefix)).into(),
        }
    }

    fn holds(self, address: IpAddr) -> bool {
        self.mask(address) == self.mask(self.address)
    }

    fn covers(self, other: Cidr) -> bool {
        self.prefix <= other.prefix && self.holds(other.address)
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.address, self.prefix)
    }
}

/// An IPv4 address in IPv6's form is refused.
fn address(text: &str) -> Evaluated<IpAddr> {
    text.parse().ok().filter(|it: &IpAddr| it.to_canonical() == *it).ok_or_else(|| invalid("an IP address"))
}

fn is_link_local(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

pub fn call(call: &Call) -> Answer {
    Ok(Some(match call.parts() {
        ("", "ip", [Str(text)]) => Ip(address(text)?),
        ("", "isIP", [Str(text)]) => Bool(address(text).is_ok()),
        ("ip", "isCanonical", [Str(text)]) => Bool(address(text)?.to_string() == text.as_str()),
        ("", "family", [Ip(address)]) => Int(if address.is_ipv4() { 4 } else { 6 }),
        ("", "isUnspecified", [Ip(address)]) => Bool(address.is_unspecified()),
        ("", "isLoopback", [Ip(address)]) => Bool(address.is_loopback()),
        ("", "isLinkLocalUnicast", [Ip(address)]) => Bool(is_link_local(address)),
        ("", "isLinkLocalMulticast", [Ip(IpAddr::V4(address))]) => Bool(matches!(address.octets(), [224, 0, 0, _])),
        ("", "isLinkLocalMulticast", [Ip(IpAddr::V6(address))]) => Bool(address.segments()[0] & 0xff0f == 0xff02),
        ("", "isGlobalUnicast", [Ip(it)]) => Bool(
            !(it.is_unspecified()
                || it.is_loopback()
                || it.is_multicast()
                || is_link_local(it)
                || *it == Ipv4Addr::BROADCAST),
        ),
        ("", "cidr", [Str(text)]) => Value::Cidr(Cidr::parse(text)?),
        ("", "isCIDR", [Str(text)]) => Bool(Cidr::parse(text).is_ok()),
        ("", name, [Value::Cidr(cidr), rest @ ..]) => match (name, rest) {
            ("containsIP", [Ip(address)]) => Bool(cidr.holds(*address)),
            ("containsIP", [Str(text)]) => Bool(cidr.holds(address(text)?)),
            ("containsCIDR", [Value::Cidr(other)]) => Bool(cidr.covers(*other)),
            ("containsCIDR", [Str(text)]) => Bool(cidr.covers(Cidr::parse(text)?)),
            ("ip", []) => Ip(cidr.address),
            ("masked", []) => Value::Cidr(Cidr { address: cidr.mask(cidr.address), ..*cidr }),
            ("prefixLength", []) => Int(cidr.prefix.into()),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    }))
}
