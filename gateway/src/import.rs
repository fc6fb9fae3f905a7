//! Webhook configurations as backends and routes.
