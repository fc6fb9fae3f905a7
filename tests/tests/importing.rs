//! `import` and the hazards of `check`, as an admin uses them.

mod input;
mod manual;
