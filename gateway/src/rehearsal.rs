//! Running the engine without a cluster.
