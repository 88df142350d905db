//! Enters calls in the ledger.

use std::sync::Arc;

use cuvet_host::{Place, heap, pages};
use cuvet_ops::{self as ops, Address, Allocate, Error, Handle, Launch, MemoryKind, Op, Outcome, Result, Stream};
use cuvet_report::FindingId;
use smallvec::SmallVec;

use crate::blame::Harm;
use crate::checker::Case;
use crate::ledger::{Allocation, Argument, End, FailedOutput, Home, Launched, Ledger, Shadow, Source, Work, Write};
use crate::names::{self, Name};

/// What has to be known from before a call to record its outcome.
pub(crate) enum Pending {
    Nothing,
    /// The block is already marked as freed, because another thread may be given its address as soon as it is.
    Freed(Address),
    /// The context that the call may destroy.
    Context(Handle),
}

pub(crate) fn module(ledger: &mut Ledger, op: &Op) {
    match *op {
        Op::RegisterVariable { module, host, name, size, constant, managed: false } => {
            ledger.shadows.insert(host, Shadow { host, size, name: name.into(), module, constant });
        }
        Op::RegisterVariable { module, host, name, size, constant, managed: true } => {
            ledger.managed_variables.push((Shadow { host, size, name: name.into(), module, constant }, false));
        }
        Op::UnloadModule { module } => {
            ledger.managed_variables.retain(|(variable, _)| variable.module != module);
            ledger.shadows.retain(|_, shadow| shadow.module != module);
            ledger.forget_variables();
        }
        _ => {}
    }
}

/// Enters the `__managed__` variables before the first launch, so that the host's use of them can be watched.
pub(crate) fn managed_variables(case: &Case) {
    if !matches!(case.call.op, Op::Launch(_) | Op::LaunchGraph { .. })
        || !case.checker.may_protect_pages()
        || case.checker.on_gpu()
    {
        return;
    }
    let mut ledger = case.ledger();
    let new = ledger
        .managed_variables
        .iter_mut()
        .filter_map(|(shadow, is_entered)| (!std::mem::replace(is_entered, true)).then_some(shadow.host));
    let new: Vec<Address> = new.collect();
    drop(ledger);
    for found in new.into_iter().filter_map(|host| case.device().symbol(host)) {
        variable(case, &found.name, found.address, found.size);
        case.checker.order.note_shared_memory();
    }
}

/// Whether work on `stream` goes into a graph and does not run now.
pub(crate) fn is_deferred(case: &Case, stream: Stream) -> bool {
    match stream {
        Stream::GraphNode => true,
        Stream::Legacy => false,
        _ => case.device().is_capturing(stream),
    }
}

/// `is_sound` says that no rule has objected to the call.
pub(crate) fn before(case: &Case, is_sound: bool) -> Pending {
    let device = case.device();
    let primary = |number: Option<u32>| device.primary_context(number?).map(Pending::Context);
    match case.call.op {
        Op::Free { address, .. } if is_sound => {
            let is_deferred = case.call.op.stream().is_some_and(|stream| is_deferred(case, stream));
            let mut ledger = case.ledger();
            if ledger.live_at(address).is_none_or(|block| block.base != address) {
                return Pending::Nothing;
            }
            if is_deferred {
                // The graph decides from now on when the block exists.
                ledger.forget(address);
                return Pending::Nothing;
            }
            ledger.end(address, End::Freed(case.site));
            return Pending::Freed(address);
        }
        Op::DestroyContext { context } => return Pending::Context(context),
        Op::ReleasePrimary { device } => return primary(Some(device)).unwrap_or(Pending::Nothing),
        Op::ResetDevice { device: number } => {
            let current = || device.current_context().map_or(Some(0), |context| device.device_of(context));
            return primary(number.or_else(current)).unwrap_or(Pending::Nothing);
        }
        Op::Launch(ref launch) => {
            launch.kernel.iter().for_each(|kernel| _ = case.checker.checks_kernel(&kernel.name));
            case.checker.kernels.aliases.at_launch(case, launch);
            let work = Work { call: case.call.id, site: case.site, launch: launched(case, launch).map(Arc::new) };
            let is_node = is_deferred(case, launch.stream);
            case.ledger().add_work(work, is_node);
        }
        Op::Copy(ops::Transfer { stream, .. }) | Op::Fill(ops::Fill { stream, .. }) if is_deferred(case, stream) => {
            case.ledger().add_work(Work { call: case.call.id, site: case.site, launch: None }, true);
        }
        Op::Copy(transfer) if transfer.direction != ops::Direction::HostToDevice => {
            case.ledger().add_work(Work { call: case.call.id, site: case.site, launch: None }, false);
        }
        _ => {}
    }
    Pending::Nothing
}

/// Each aligned word of a launch's arguments, with the index of its parameter and whether it is all of it.
pub(crate) fn argument_words<'a>(launch: &'a Launch) -> impl Iterator<Item = (u32, u64, bool)> + 'a {
    let parameters = launch.kernel.iter().flat_map(|kernel| kernel.parameters.iter().zip(0..));
    parameters.flat_map(|(parameter, index)| {
        let bytes =
            launch.arguments.get(parameter.offset as usize..).and_then(|rest| rest.get(..parameter.size as usize));
        let words = bytes.unwrap_or_default().as_chunks::<8>().0;
        words.iter().map(move |word| (index, u64::from_le_bytes(*word), parameter.size == 8))
    })
}

fn launched(case: &Case, launch: &Launch) -> Option<Launched> {
    const MOST_ARGUMENTS: usize = 32;
    /// A framework passes kilobytes of struct, mostly unset, and looking for each word in host memory is slow.
    const MOST_MEMBERS: usize = 16;
    let mut arguments = SmallVec::<[Argument; 4]>::new();
    let mut members = 0..MOST_MEMBERS;
    let scanned = if case.checker.on_gpu() && crate::clients::is_prebuilt(case) { 0 } else { usize::MAX };
    for (word, (parameter, value, is_whole)) in (0..).zip(argument_words(launch)).take(scanned) {
        let is_address = (pages::PAGE..pages::ADDRESS_LIMIT).contains(&value);
        if !is_address && !is_whole {
            continue;
        }
        let name = || case.checker.names.get(case.site.stack, word, || names::holder(case.trace, value));
        let mut argument = Argument { parameter, value, host: None };
        let mut ledger = case.ledger();
        if let Some(block) = ledger.live_at_mut(value) {
            block.used = true;
            let is_first_use = !std::mem::replace(&mut block.launched, true);
            let home = block.home.filter(|_| is_first_use && block.alias.is_none() && block.base == value);
            drop(ledger);
            // A helper's local is a poor name for a pointer that the helper returned.
            if home.is_some_and(|home| !home.is_standing(case.trace) || is_out_of_scope(case, &home)) {
                let alias: Option<Arc<Name>> = name();
                case.ledger().live_at_mut(value).into_iter().for_each(|block| block.alias.clone_from(&alias));
            }
        } else if let Some(block) = ledger.ended_at(value) {
            let is_nameless = block.source == Source::Carved && block.alias.is_none();
            drop(ledger);
            if is_nameless {
                let alias = name();
                case.ledger().block_at_mut(value).into_iter().for_each(|block| block.alias.clone_from(&alias));
            }
        } else {
            drop(ledger);
            let is_sought = is_address && (is_whole || members.next().is_some());
            match if is_sought { case.trace.likely_place(value) } else { Place::Unknown } {
                Place::Unknown if is_whole => {}
                Place::Unknown => continue,
                place @ Place::Heap(_) if is_whole => argument.host = Some(Box::new((place, name()))),
                place => argument.host = Some(Box::new((place, None))),
            }
        }
        if arguments.len() < MOST_ARGUMENTS {
            arguments.push(argument);
        }
    }
    Some(Launched {
        kernel: launch.kernel.clone()?,
        function: launch.function,
        device: device_number(case),
        grid: launch.grid,
        block: launch.block,
        arguments,
        passed: crate::kernel::Passed::new(case, launch),
    })
}

fn device_number(case: &Case) -> Option<u32> {
    (case.checker.settings().gpus > 1).then(|| case.device().device_of(case.device().current_context()?)).flatten()
}

/// Whether a home in a frame that is still live has been left, as a local of an inlined helper is.
fn is_out_of_scope(case: &Case, home: &Home) -> bool {
    let is_exact = |place: Place| place.extent(home.address).is_some_and(|extent| extent.exact);
    matches!(home.place, Place::Stack(_)) && is_exact(home.place) && !is_exact(case.trace.place(home.address))
}

pub(crate) fn after(case: &Case, pending: Pending, result: Result<Outcome>) {
    match (pending, result) {
        // The program has done its part if only the runtime's unloading or an earlier fault stopped the free.
        (Pending::Freed(address), Err(error)) if error != Error::UNLOADING && !error.is_sticky() => {
            case.ledger().revive(address)
        }
        (Pending::Context(context), Ok(_)) => {
            if matches!(case.call.op, Op::ReleasePrimary { device } if case.device().primary_context(device).is_some())
            {
                return;
            }
            let mut ledger = case.ledger();
            ledger.end_all(End::ContextDestroyed(case.site), |block| block.context == Some(context));
            ledger.handle_ended(context, case.site);
            ledger.last_destruction = Some(case.site);
            case.checker.blame.clear_sticky();
        }
        (_, Ok(outcome)) => success(case, outcome),
        _ => {}
    }
}

fn success(case: &Case, outcome: Outcome) {
    let block = |base, size, kind, source| Allocation::new(base, size, kind, source, case.site, case.call.id);
    if let Op::Map { address, size, .. } | Op::RegisterHost { address, size, .. } = case.call.op {
        case.checker.hull.include(address, size);
    }
    match case.call.op {
        Op::Allocate(allocate) => allocation(case, allocate, outcome),
        Op::Map { address, size, .. } => case.ledger().add(block(address, size, MemoryKind::Device, Source::Mapping)),
        Op::Unmap { address, size } => case.ledger().end_range(End::Freed(case.site), address, size),
        Op::RegisterHost { address, size, .. } => _ = case.ledger().registered.insert(address, (size, case.site)),
        Op::UnregisterHost { address } => _ = case.ledger().registered.remove(&address),
        Op::SymbolAddress { symbol, .. } => {
            if let Some(variable) = case.device().symbol(symbol) {
                self::variable(case, &variable.name, variable.address, variable.size);
            }
        }
        Op::ModuleVariable { name, .. } => variable(case, name, outcome.value, outcome.second),
        Op::CreateContext { .. } | Op::CreateStream { .. } | Op::CreateEvent { .. } => {
            case.ledger().handle_made(Handle(outcome.value));
        }
        Op::DestroyStream { stream: handle } | Op::DestroyEvent { event: handle } => {
            case.ledger().handle_ended(handle, case.site)
        }
        Op::Copy(transfer) => {
            case.checker.kernels.carriers.note(case, &transfer);
            let mut ledger = case.ledger();
            if let ops::Place::Linear(from) = transfer.from
                && let Some(block) = ledger.live_at_mut(from.start())
            {
                block.used = true;
            }
            if let ops::Place::Linear(to) = transfer.to {
                written(case, &mut ledger, to.start(), transfer.bytes());
            }
        }
        Op::Fill(fill) => written(case, &mut case.ledger(), fill.to.start(), fill.extent.iter().product()),
        _ => {}
    }
}

fn written(case: &Case, ledger: &mut Ledger, address: Address, length: u64) {
    let Some(block) = ledger.live_at_mut(address) else { return };
    block.used = true;
    block.filled_with_digit = match case.call.op {
        Op::Fill(ops::Fill { element: 1, value: value @ 1..=9, .. }) => Some((case.site, value)),
        _ => None,
    };
    if block.largest_write.is_none_or(|write| write.length < length) {
        block.largest_write = Some(Write { site: case.site, offset: address - block.base, length });
    }
}

fn allocation(case: &Case, allocate: Allocate, outcome: Outcome) {
    let size = allocate.rows.map_or(allocate.size, |(rows, _)| rows.saturating_mul(outcome.second));
    if size == 0 {
        case.ledger().empty_allocation = Some((case.site, allocate.out));
    }
    // A graph's allocation comes and goes as the graph runs, which only the device sees.
    if size == 0 || outcome.value == 0 || allocate.stream.is_some_and(|stream| is_deferred(case, stream)) {
        return;
    }
    case.checker.hull.include(outcome.value, size);
    let source = match allocate.stream {
        Some(_) => Source::StreamOrdered,
        None if case.call.meaning.declares => Source::Carved,
        None => Source::Allocation,
    };
    let home = Home { address: allocate.out, place: case.trace.place(allocate.out) };
    if let Place::Heap(block) = home.place {
        heap::mark(block.start);
    }
    let block = Allocation {
        context: case.device().current_context(),
        device: device_number(case),
        alias: case.checker.names.of_heap_home(case.trace, case.site.stack, &home),
        api: case.call.api,
        home: Some(home),
        rows: allocate.rows.map(|_| (allocate.size, outcome.second)),
        ..Allocation::new(outcome.value, size, allocate.kind, source, case.site, case.call.id)
    };
    let mut ledger = case.ledger();
    ledger.add(block);
    // A program that tries again after running out of memory has dealt with the failure.
    ledger.failed_output.take_if(|failed| failed.out == allocate.out);
}

fn variable(case: &Case, name: &str, address: Address, size: u64) {
    if address == 0 || size == 0 {
        return;
    }
    case.checker.hull.include(address, size);
    let kind = case.device().memory_at(address).map_or(MemoryKind::Device, |extent| extent.kind);
    let block = Allocation {
        alias: Some(Arc::new(Name { path: crate::site::variable_name(name), element: None })),
        context: case.device().current_context(),
        ..Allocation::new(address, size, kind, Source::Variable, case.site, case.call.id)
    };
    case.ledger().add(block);
}

/// Notes what a failed call has left undone, so that the errors that follow can be traced back to it.
pub(crate) fn failure(case: &Case, finding: Option<FindingId>) {
    let unwritten = |address| finding.into_iter().for_each(|it| case.checker.blame_at(address, Harm::Unwritten, it));
    let output = |out: Address, size| {
        // Where `out` is no place to store anything, it is itself the pointer that was meant to be set.
        let is_on_device = case.ledger().live_at(out).is_some_and(|block| !block.is_host_visible());
        let left = if is_on_device { 0 } else { pages::read_word(out).unwrap_or(out) };
        unwritten(out);
        case.ledger().failed_output = Some(FailedOutput { site: case.site, out, left, size });
        case.checker.blame.failed_output(finding);
    };
    match case.call.op {
        Op::Allocate(allocate) => output(allocate.out, allocate.size),
        Op::SymbolAddress { out, .. } | Op::ModuleVariable { out, .. } if finding.is_some() => output(out, 0),
        Op::Copy(ref transfer @ ops::Transfer { to, from, .. }) => {
            // With the arguments swapped, the block that was meant to be written is the source.
            for end in [to, from] {
                if let ops::Place::Linear(rows) = end {
                    unwritten(rows.start());
                }
            }
            finding.into_iter().for_each(|finding| undelivered_pointers(case, transfer, finding));
        }
        Op::Fill(fill) => unwritten(fill.to.start()),
        Op::Free { address, .. } => finding.into_iter().for_each(|it| case.checker.blame_at(address, Harm::Lost, it)),
        Op::Launch(ref launch) => argument_words(launch).for_each(|(_, value, _)| unwritten(value)),
        _ => {}
    }
}

/// A failed copy that was to carry a device pointer over leaves null, or whatever was there, in its place.
fn undelivered_pointers(case: &Case, transfer: &ops::Transfer, finding: FindingId) {
    const SEARCHED: u64 = 256;
    let blame = |value| case.checker.blame.value(value, finding);
    match (transfer.from, transfer.to) {
        (ops::Place::Symbol { .. }, ops::Place::Linear(to)) if transfer.bytes() == 8 => {
            pages::read_word(to.start()).into_iter().for_each(blame);
        }
        (ops::Place::Linear(from), _) => {
            let offsets = (0..transfer.bytes().min(SEARCHED) / 8).map(|word| word * 8);
            let mut words = offsets.map_while(|offset| pages::read_word(from.start().wrapping_add(offset)));
            if words.any(|word| case.ledger().live_at(word).is_some()) {
                blame(0);
            }
        }
        _ => {}
    }
}
