//! The fuzzer of [`toolquay_fuzz::protocol`].

#![no_main]

toolquay_fuzz::fuzzer!(protocol);
