//! The most that this crate accepts. Each limit is far above what compilers emit, and input past it is refused at once.

/// Bytes of PTX text in one module, after decompression.
pub const TEXT_BYTES: usize = 1 << 30;
/// Depth of braces in a function or an initializer, and of brackets in an operand or an expression.
pub const NESTING: usize = 100;
/// Bytes that a module's initializers spell out or skip over, and that its `name<count>` lists of labels stand for.
pub const EXPANDED_BYTES: u64 = 1 << 28;
/// Bytes in one name.
pub const NAME_BYTES: usize = 1 << 20;
