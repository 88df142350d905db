//! The last error, and the names and texts of errors.

use crate::entry::entry_points;

entry_points! {
    fn cudaGetLastError(call) {
        call.last_error(true)
    }

    fn cudaPeekAtLastError(call) {
        call.last_error(false)
    }
}
