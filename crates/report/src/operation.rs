//! One CUDA call, as `--trace` prints it and the HTML timeline draws it.

use serde::{Deserialize, Serialize};

use crate::{Location, Space};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// Such as `cudaMalloc`.
    pub call: String,
    /// As a reader would write them: `&d_data`, `400`.
    pub arguments: Vec<String>,
    /// The name of the returned status, such as `cudaSuccess`.
    pub result: String,
    pub failed: bool,
    /// What the call did, in words: "d_data = 0x7f00…" or "400 bytes from `host` to `d_data`". May be empty.
    pub detail: String,
    pub effect: Effect,
    /// A small number for the stream; 0 is the default stream.
    pub stream: u64,
    pub location: Location,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    #[default]
    Other,
    Allocate {
        address: u64,
        bytes: u64,
        space: Space,
        /// The variable that received the pointer.
        name: Option<String>,
    },
    Free {
        address: u64,
    },
    Copy {
        bytes: u64,
    },
    Fill {
        bytes: u64,
    },
    Launch {
        kernel: String,
    },
}
