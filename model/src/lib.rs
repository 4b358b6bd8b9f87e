//! Every decision that batchgate makes, with no client, runtime or clock.
//!
//! A job kind ([`spark`], [`ray`]) translates into a [`gang::Gang`]; a [`backend`] translates out of it.
//! The webhook, the controller and `explain` all call these functions, so they cannot disagree.

pub mod backend;
pub mod config;
pub mod fault;
pub mod field;
pub mod gang;
pub mod job;
pub mod letting_go;
pub mod lifecycle;
pub mod marks;
pub mod member;
pub mod names;
pub mod notice;
pub mod object;
pub mod policy;
pub mod quantity;
pub mod quota;
pub mod rapids;
pub mod ray;
pub mod resources;
mod room;
pub mod shape;
pub mod spark;
pub mod suspension;
pub mod yaml;
