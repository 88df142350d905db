//! Calls of the device's own runtime: its heap, its launches, and the conditions of a graph.

use cuvet_fault::{AccessKind, Cause, ObjectKind};
use cuvet_ptx::Type;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::memory::Address;
use super::{Lowered, Lowering, Unsupported};
use crate::block::Block;
use crate::code::{Class, Reg, SiteId};
use crate::device::children::{INVALID_VALUE, OUT_OF_MEMORY, Work};
use crate::{Permissions, Placement};

/// One thread's call.
struct Caller<'b, 'a> {
    block: &'b mut Block<'a>,
    site: SiteId,
    lane: usize,
}

/// Queued work runs in one order that suits any streams and events, so all of them can share a handle.
const ANY_STREAM_OR_EVENT: u64 = 0x100;

impl Lowering<'_> {
    pub(super) fn call_runtime(&mut self, symbol: &str, results: &[Reg], arguments: &[Reg]) -> Lowered {
        let name = symbol.strip_prefix("__cudaCDP2").or_else(|| symbol.strip_prefix("cuda")).unwrap_or(symbol);
        match (name.trim_end_matches("_ptsz"), arguments) {
            ("malloc", &[size]) | ("__nv_aligned_device_malloc", &[size, _]) => {
                self.each_thread(results, [size], |it, [size]| it.block.allocate(it.site, it.lane, size));
            }
            ("free" | "Free", &[address]) => self.each_thread(results, [address], |it, [address]| {
                it.block.free(it.site, it.lane, address);
                0
            }),
            ("Malloc", &[home, size]) => {
                let address = self.temporary(Class::Wide);
                self.each_thread(&[address], [size], |it, [size]| it.block.allocate(it.site, it.lane, size));
                self.transfer(AccessKind::Write, Address::generic(home), Type::U64, &[address])?;
                self.each_thread(results, [address], |it, [address]| {
                    if address == 0 { it.block.fail(it.lane, OUT_OF_MEMORY) } else { 0 }
                });
            }
            ("GraphSetConditional", &[handle, value]) => {
                self.each_thread(&[], [handle, value], |it, [handle, value]| {
                    if !it.block.grid.environment.set_conditional(handle, value as u32) {
                        it.block.fault(it.site, it.lane, Cause::BadHandle { what: "conditional handle", handle });
                    }
                    0
                })
            }
            ("GetParameterBufferV2", &[function, grid, block, shared]) => {
                let mut values = [function, shared, shared, shared, shared, shared, shared, shared];
                for (value, (array, offset)) in
                    values[1..].iter_mut().zip([grid, block].map(|it| [(it, 0), (it, 4), (it, 8)]).concat())
                {
                    *value = self.temporary(Class::Narrow);
                    self.transfer(AccessKind::Read, Address::generic(array).plus(offset), Type::U32, &[*value])?;
                }
                self.each_thread(results, values, |it, [function, sizes @ ..]| {
                    it.block.prepare_launch(it.site, it.lane, function, sizes.map(|size| size as u32))
                });
            }
            ("LaunchDeviceV2", &[buffer, stream]) => {
                self.each_thread(results, [buffer, stream], |it, [buffer, stream]| {
                    it.block.launch_child(it.lane, buffer, stream)
                });
            }
            ("MemcpyAsync", &[to, from, size, _, stream]) => {
                self.each_thread(results, [to, from, size, stream], |it, [to, from, size, stream]| {
                    it.block.queue_transfer(it.site, it.lane, Work::Copy { to, from, size }, stream)
                })
            }
            ("MemsetAsync", &[to, byte, size, stream]) => {
                self.each_thread(results, [to, byte, size, stream], |it, [to, byte, size, stream]| {
                    it.block.queue_transfer(it.site, it.lane, Work::Fill { to, byte: byte as u8, size }, stream)
                })
            }
            ("StreamCreateWithFlags" | "EventCreateWithFlags", &[home, _]) => {
                let handle = self.constant(Class::Wide, ANY_STREAM_OR_EVENT);
                self.transfer(AccessKind::Write, Address::generic(home), Type::U64, &[handle])?;
                self.each_thread(results, [], |_, []| 0);
            }
            ("StreamDestroy" | "StreamWaitEvent" | "EventRecord" | "EventRecordWithFlags" | "EventDestroy", _) => {
                self.each_thread(results, [], |_, []| 0);
            }
            ("GetLastError", []) => self.each_thread(results, [], |it, []| it.block.last_error(it.lane, true)),
            ("PeekAtLastError", []) => self.each_thread(results, [], |it, []| it.block.last_error(it.lane, false)),
            ("GetErrorName", &[code]) => self.error_text(results, code, 0),
            ("GetErrorString", &[code]) => self.error_text(results, code, 1),
            ("GetDevice", &[home]) => self.query(results, home, Reg(0), |block, _| Some(block.launch.device as i32))?,
            ("DeviceGetAttribute", &[home, attribute, _]) => {
                self.query(results, home, attribute, |block, attribute| {
                    block.grid.environment.device_attribute(attribute)
                })?;
            }
            _ => return Err(Unsupported(format!("the device function `{symbol}`"))),
        }
        Ok(())
    }

    fn each_thread<const N: usize>(
        &mut self,
        results: &[Reg],
        arguments: [Reg; N],
        call: impl Fn(Caller, [u64; N]) -> u64 + Send + Sync + 'static,
    ) {
        self.custom(results, &arguments, move |block, step| {
            for lane in block.active.clone().lanes() {
                let values = std::array::from_fn(|index| block.get(step.sources[index], lane));
                let value = call(Caller { block, site: step.site, lane }, values);
                step.results.iter().for_each(|&result| block.regs.set(result, lane, value));
            }
        });
    }

    /// A call that stores an `int` at `home`, if there is an answer.
    fn query(&mut self, results: &[Reg], home: Reg, question: Reg, answer: fn(&Block, u32) -> Option<i32>) -> Lowered {
        let value = self.temporary(Class::Narrow);
        self.each_thread(&[value], [question], move |it, [question]| {
            answer(it.block, question as u32).unwrap_or(0) as u64
        });
        self.transfer(AccessKind::Write, Address::generic(home), Type::U32, &[value])?;
        self.each_thread(results, [question], move |it, [question]| {
            answer(it.block, question as u32).map_or_else(|| it.block.fail(it.lane, INVALID_VALUE), |_| 0)
        });
        Ok(())
    }

    /// Each text is put in device memory when it is first asked for, and stays there.
    fn error_text(&mut self, results: &[Reg], code: Reg, which: usize) {
        let placed = Mutex::new(FxHashMap::default());
        self.each_thread(results, [code], move |it, [code]| {
            let (memory, placement) = (it.block.grid.memory, Placement::Device(it.block.launch.device));
            *placed.lock().entry(code as u32).or_insert_with(|| {
                let text = it.block.grid.environment.error_texts(code as u32)[which].clone() + "\0";
                let (kind, readable) =
                    (ObjectKind::ConstVariable("error text".into()), Permissions { write: 0, ..Permissions::ALL });
                let address = memory.allocate_object(text.len() as u64, placement, kind, readable).unwrap_or(0);
                memory.write(address, text.as_bytes()).map_or(0, |()| address)
            })
        });
    }
}
