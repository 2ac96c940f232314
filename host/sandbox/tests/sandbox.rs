//! The rules that need no kernel: addresses and grants. Nothing here opens a socket.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::net::{IpAddr, Ipv4Addr};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use remit_protocol::Permission;
use remit_sandbox::net::{Destination, is_public};
use remit_sandbox::{Grant, Limit};

fn held(list: &str) -> Vec<Permission> {
    list.split_terminator(',').map(|item| item.parse().unwrap()).collect()
}

#[test]
fn private_local_and_reserved_addresses_are_not_public() {
    let special = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.255.254 169.254.0.1 172.16.0.1 172.31.255.255 192.168.1.1 \
        198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 \
        64:ff9b::a00:1 2002:7f00:1:: 2001::1 2001:db8::1";
    special.split(' ').for_each(|address| assert!(!is_public(address.parse().unwrap()), "{address}"));
    let public = "9.255.255.255 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2600::1 ::ffff:11.0.0.0";
    public.split(' ').for_each(|address| assert!(is_public(address.parse().unwrap()), "{address}"));
}

#[test]
fn a_name_is_covered_only_as_a_whole() {
    let cases = [
        ("net=example.com", "EXAMPLE.com.", true),
        ("net=example.com", "sub.example.com", false),
        ("net=example.com", "example.com.evil.test", false),
        ("net=*.example.com", "a.b.example.com", true),
        ("net=*.example.com", "example.com", false),
        ("net=*.example.com", "badexample.com", false),
        ("net=example.com:443", "example.com", true),
        ("net=example.com:80", "example.com", false),
        ("net=any", "example.com", true),
        ("bash,git", "example.com", false),
    ];
    for (list, host, is_covered) in cases {
        assert_eq!(Destination::new(host, 443).unwrap().is_covered_by(&held(list)), is_covered, "{list} {host}");
    }
    ["", "a..b", "a@b", "a/b", "a b", "*.a", "é.test"]
        .iter()
        .for_each(|host| assert_eq!(Destination::new(host, 1), None));
}

#[test]
fn a_private_address_must_be_named_itself() {
    let cases = [
        ("net=example.com", "example.com", "11.0.0.0", true),
        ("net=example.com", "example.com", "10.0.0.1", false),
        ("net=example.com,net=10.0.0.1", "example.com", "10.0.0.1", true),
        ("net=any", "169.254.0.1", "169.254.0.1", false),
        ("net=any", "localhost", "127.0.0.1", false),
        ("net=localhost", "localhost", "::1", true),
        ("net=localhost", "localhost", "10.0.0.1", false),
        ("net=10.0.0.1:80", "10.0.0.1", "10.0.0.1", false),
    ];
    for (list, host, address, passes) in cases {
        let verdict = Destination::new(host, 443).unwrap().check_address(address.parse().unwrap(), &held(list));
        assert_eq!(verdict.is_ok(), passes, "{list} {host} {address}");
    }
}

fn permission() -> impl Strategy<Value = Permission> {
    let all = "edit,edit=a,edit=a/b,edit=ab,bash,bash=git,bash=git log,git,net=any,net=a.test,net=*.test,read=/,read=/a,\
        read=/a/b,write=/,write=/a,write=/a/b,workspace,tool=any,tool=a*,tool=ab";
    prop::sample::select(held(all))
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn wrapping_an_address_in_ipv6_does_not_make_it_public(address: u32) {
        let address = Ipv4Addr::from_bits(address);
        let [a, b, c, d] = address.octets();
        for wrapped in [format!("::ffff:{address}"), format!("64:ff9b::{address}"), format!("2002:{a:02x}{b:02x}:{c:02x}{d:02x}::")] {
            prop_assert_eq!(is_public(wrapped.parse::<IpAddr>().unwrap()), is_public(address.into()));
        }
    }

    #[test]
    fn a_grant_permits_only_what_every_limit_does(
        limits in prop::collection::vec(prop::collection::vec(permission(), 0..6), 1..4),
        asked in prop::collection::vec(permission(), 0..6),
        need in permission(),
    ) {
        let narrow = |grant: Grant, only: &Vec<Permission>| grant.narrow(Limit::new("limit").only(only.clone()));
        let grant = limits.iter().fold(Grant::new(Limit::new("session")), narrow);
        let covers = |list: &[Permission]| list.iter().any(|held| held.covers(&need));
        prop_assert_eq!(grant.permits(&need), limits.iter().all(|only| covers(only)));
        prop_assert_eq!(covers(&grant.clamp(&asked)), grant.permits(&need) && covers(&asked));
    }
}
