//! Exceptions, overrides and shadows on a running gateway. `installing` has overrides with the chart.

mod exceptions;
mod overrides;
mod shadows;
mod support;
mod tenants;
