//! Small arrays in hot loops.

pub(crate) trait Each<T, const N: usize> {
    /// As `array::map`, which the compiler often declines to inline.
    fn each<U: Copy + Default>(self, function: impl FnMut(T) -> U) -> [U; N];
}

impl<T: Copy, const N: usize> Each<T, N> for [T; N] {
    #[inline(always)]
    fn each<U: Copy + Default>(self, mut function: impl FnMut(T) -> U) -> [U; N] {
        let mut results = [U::default(); N];
        for index in 0..N {
            results[index] = function(self[index]);
        }
        results
    }
}
