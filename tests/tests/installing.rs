//! The chart and `registration.manage`, on a real API server.

mod callers;
mod certificates;
mod chart;
mod image;
mod lifecycle;
mod lockout;
mod manual;
mod moving;
mod overrides;
mod own_configuration;
mod platforms;
mod registering;
mod release;

mod replicas;
mod service;
mod teams;
mod values;
