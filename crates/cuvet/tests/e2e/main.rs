//! End-to-end tests: real programs, built with nvcc and run under the `cuvet` command. One module for each topic.

mod api;
mod cache;
mod cases;
mod clients;
mod command;
mod endings;
mod explain;
mod formats;
mod forwarding;
mod gating;
mod gpu;
mod install;
mod instructions;
mod kernels;
mod life;
mod manual;
mod rewriter;
mod scenarios;
mod sources;
mod support;
mod terminal;
