//! Every example backend as `init` writes it, started as its README says, behind the gateway.

mod example;
mod init;
mod manual;
mod policies;
