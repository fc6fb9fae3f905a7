//! `matchConditions`.
