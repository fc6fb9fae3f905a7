//! Included files, and teams that share one gateway. `installing` has them with the chart.

mod cluster;
mod confinement;
mod files;
mod hostile;
mod neighbours;
mod policies;
mod registration;
mod support;
