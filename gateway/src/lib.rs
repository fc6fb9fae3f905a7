//! One Kubernetes admission webhook in front of many backends.

mod conditions;
mod patch;
