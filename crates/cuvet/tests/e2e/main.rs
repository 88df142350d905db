//! End-to-end tests: real programs, built with nvcc and run under the `cuvet` command. One module for each topic.

mod cases;
mod instructions;
mod support;
