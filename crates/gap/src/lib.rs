//! What cuvet could not run, or ran without checks, as data. Neither is a verdict on the program.
//!
//! Every crate that meets a limit names it with these types, and `cuvet-report` words them in both languages. A string
//! here is a name from the program or the system, never a phrase.

mod order;

pub use order::OrderLimit;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shortfall {
    Unsupported(Unsupported),
    Unchecked(Subject, Reason),
}

impl From<Unsupported> for Shortfall {
    fn from(what: Unsupported) -> Shortfall {
        Shortfall::Unsupported(what)
    }
}

/// What cuvet cannot run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unsupported {
    /// An entry point of CUDA.
    Call(String),
    /// A library's call, where a parameter or attribute has this value.
    CallWith {
        call: String,
        parameter: String,
        value: i64,
    },
    /// A batch whose matrices are found through an array of pointers, in a stream that is being captured.
    CapturedPointerArray {
        call: String,
    },
    /// A function of a static runtime that is newer than cuvet, so nothing is known of what it means.
    UnknownCall(String),
    /// The first version of a call, which cuda.h replaces with `_v2`.
    ReplacedCall {
        name: String,
        symbol: String,
    },
    /// A call that asks for one of the driver's undocumented tables.
    PrivateInterface {
        call: String,
    },
    /// A call that differs between versions of CUDA, from a version that cuvet does not know.
    CudaVersion {
        call: String,
        major: u32,
    },
    TensorLayout,
    ManagedPools,
    GraphsLaunchedByKernels,
    CooperativeGraphNodes,
    SemaphoreAndBatchNodes,
    ArrayFormat,
    ShareableHandleType,
    HostVirtualMemory,
    ResourceViews,
    ManagedVariablesOnSeveralDevices,
    /// The process got no more address space for an allocation of this size.
    AddressSpace {
        bytes: u64,
    },
    DriverDidNotLoad {
        path: String,
    },
    UnpatchableRuntime {
        path: String,
        error: String,
    },
    KernelWithoutPtx {
        kernel: String,
    },
    Module(Unloadable),
    /// Its wheels hold no PTX that the CPU device can run.
    PyTorchKernels,
    /// Something that a kernel executes.
    Code(Construct),
    /// cuvet's own code panicked on one of the device's threads.
    AbandonedWork,
}

/// Something in a kernel that the executor cannot run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Construct {
    /// The opcode with its modifiers, as PTX spells them.
    Instruction(String),
    /// A modifier, with its dot, that the instruction does not take.
    Modifier {
        modifier: String,
        instruction: String,
    },
    /// With its dot.
    Directive(String),
    /// Without its `%`.
    SpecialRegister(String),
    DeviceFunction(String),
    UndefinedVariable(String),
    GlobalInsideFunction,
    NarrowAddresses,
    NarrowGenericAddresses,
    WideRegisters,
    GuardIsNoPredicate,
    InterleavedTensor,
    TooMuchLocalMemory,
    DeepRecursion {
        most: u64,
    },
    TooMuchSharedMemory,
    TooManySharedVariables,
    BlockTooLarge,
    NoRoomForLocalMemory,
    NoRoomForState,
}

/// Why a module gives no code that cuvet can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unloadable {
    /// Architectures are numbers such as 90, and the list may be empty.
    OnlyMachineCode {
        architectures: Vec<u32>,
    },
    TooNew {
        oldest: u32,
    },
    OnlyLinkTimeCode,
    /// `detail` is the reader's own English.
    Damaged {
        detail: String,
    },
    TooLarge {
        limit: u64,
    },
    /// `detail` is the parser's own English. Other languages keep only the tokens that it quotes.
    Unparsable {
        line: usize,
        column: usize,
        detail: String,
    },
    DefinedTwice {
        symbol: String,
    },
    FunctionAndVariable {
        symbol: String,
    },
}

/// What ran without checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A function, call or kernel, shown by its bare name.
    Named(String),
    /// Demangled.
    Kernel(String),
    UnknownKernel,
    Instructions {
        opcodes: Vec<String>,
        kernel: String,
    },
    Allocation,
    PoolBlocks,
    /// The pool of the named library.
    Pool(String),
    LibraryKernels,
    /// The named module of a Python framework.
    Framework(String),
    /// The races and barriers of some blocks, on a GPU.
    UnreplayedBlocks,
    /// Those of this kernel, whose name is demangled.
    RacesOf(String),
    /// Whether host and device code agree on the GPU.
    Architecture,
    /// The memory that the copies and fills of a graph use.
    GraphCopies,
    /// Reads of managed memory that nobody wrote.
    UnwrittenManaged,
    /// Reads of device memory that nobody wrote.
    UnwrittenReads,
    /// What the program does with the numbers of a cuRAND generator.
    RandomNumbers,
    LibraryRoutines,
    /// What would have been a finding of the named kind.
    Suspicion(&'static str),
    LaterStreamOrder,
    /// One that is longer than this array on the host's stack.
    CopyOfArray(String),
    /// A program that the checked one starts.
    Process(String),
    StreamOrder,
    HostAccesses,
    RemainingWork,
}

/// What `--quick` leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Omission {
    Blocks {
        run: u64,
        all: u64,
    },
    Repeats,
    LongWork,
    /// The computation of a library's routine.
    Result,
    /// Something that looked like a fault, but rests on values that were not computed.
    Fault,
}

/// Why it ran without checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// `--kernel` or `--skip-kernel`.
    Deselected,
    Quick(Omission),
    ProgramEnded,
    OrderedByUnknownCall {
        call: String,
    },
    Order(OrderLimit),
    /// The process cannot load cuvet's library, or report to the launcher.
    OutOfReach,
    SharedStackSlot,
    RaceBudgetSpent,
    RaceHistoryDropped,
    EntryTooShort,
    /// `setting` turns the pool off.
    OpaquePool {
        setting: String,
    },
    SharedWithGraphs,
    Prebuilt,
    UnknownVersion,
    /// `cuLaunchGrid` and its like, on a GPU.
    StagedLaunch,
    NewerThanPresented {
        built_for: u32,
        presented: u32,
    },
    OnlyWhenMade,
    TooManyNodes,
    /// A stand-in has no such generator, and runs another.
    OtherGenerator,
    NoPageMap,
    WriterUnsupported,
    NoRoomForPadding,
    KernelNotIdentified,
    ModuleNotSeen,
    NvidiaLibrary,
    /// `architecture` is the GPU's, such as 90.
    NoUsablePtx {
        why: Unloadable,
        architecture: u32,
    },
    UnreadablePtx(Unloadable),
    /// `architecture` is that of the machine code, such as `90a`.
    BuiltDifferently {
        architecture: String,
    },
    /// `error` is the code's name, here and below.
    DriverFailed {
        error: String,
    },
    /// `log` is the first line of the driver's own.
    RewrittenPtxRefused {
        error: String,
        log: String,
    },
    RewrittenLaunchRefused {
        error: String,
    },
    VariableNotFound {
        variable: String,
    },
    UncheckedAddresses,
    Sampled,
    /// Though every block was asked for.
    ReplayLeftOut,
    NotReplayable,
    NotInPtx,
    NarrowAddresses,
    FunctionPointers,
    ExternalFunction {
        function: String,
    },
    HiddenVariable {
        variable: String,
    },
    /// An instruction with its modifiers, or a directive.
    UnknownPtx {
        words: String,
    },
}
