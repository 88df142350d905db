//! The programs of `tests/cases` and `tests/clean`. Each bug's whole report is a snapshot.

use crate::support::{judge_bug, judge_clean};

fn path(folder: &str, test: &str) -> String {
    format!("tests/{folder}/{}.cu", test.replace('_', "-"))
}

macro_rules! cases {
    ($($name:ident)*) => {$(
        mod $name {
            use super::{judge_bug, judge_clean, path};

            #[test]
            fn is_explained() {
                let text = judge_bug(path("cases", stringify!($name)), &[]).text();
                insta::with_settings!({ prepend_module_to_snapshot => false, snapshot_path => "snapshots/cases" }, {
                    insta::assert_snapshot!(stringify!($name), text);
                });
            }

            #[test]
            fn is_clean_once_fixed() {
                judge_clean(path("cases", stringify!($name)), &[]);
            }

            #[test]
            #[ignore = "slow: four more builds"]
            fn in_other_builds() {
                for flag in ["-O3", "-G"] {
                    judge_bug(path("cases", stringify!($name)), &[flag]);
                    judge_clean(path("cases", stringify!($name)), &[flag]);
                }
            }
        }
    )*};
}

macro_rules! clean {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            judge_clean(path("clean", stringify!($name)), &[]);
        }
    )*};
}

cases! {
    address_of_symbol
    copy_overflows_device_buffer
    copy_overflows_heap_buffer
    copy_overflows_stack_array
    copy_overwrites_device_pointer
    copy_to_wild_host_pointer
    double_free
    free_after_device_reset
    free_moved_pointer
    free_on_finalizer_thread
    global_race
    host_reads_device_pointer
    kernel_given_host_pointer
    kernel_lands_in_neighbour
    kernel_one_past_the_end
    kernel_reads_uninitialised
    kernel_uses_recycled_buffer
    launch_failure_ignored
    leak
    malloc_given_the_pointer
    pointer_passed_by_value
    shared_array_into_next
    shared_race
    symbol_used_as_pointer
}

clean! {
    carved_allocation
    early_exit_and_syncwarp
    free_late_and_elsewhere
    last_block_reduction
    pointer_select_and_chase
    pointers_past_both_ends
    probe_and_poll
    spin_locks
    streams_ordered_by_events
    struct_padding
    thrust_sort_reduce_scan
    whole_object_copies
}
