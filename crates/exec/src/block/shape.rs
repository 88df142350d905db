//! The geometry of a block, and values that are linear in a lane's place in it.

use super::Mask;

/// `base + dx * column + dy * row`, wrapping. A row is a run of `ntid.x` lanes, whatever their `y` and `z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Linear {
    pub base: u64,
    pub dx: u64,
    pub dy: u64,
}

/// The box of columns and rows around some lanes, ends included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub columns: (i64, i64),
    pub rows: (i64, i64),
}

impl Linear {
    #[inline(always)]
    pub fn uniform(base: u64) -> Linear {
        Linear { base, dx: 0, dy: 0 }
    }

    #[inline(always)]
    pub fn is_uniform(self) -> bool {
        self.dx | self.dy == 0
    }

    #[inline(always)]
    pub fn plus(self, other: Linear) -> Linear {
        Linear {
            base: self.base.wrapping_add(other.base),
            dx: self.dx.wrapping_add(other.dx),
            dy: self.dy.wrapping_add(other.dy),
        }
    }

    #[inline(always)]
    pub fn times(self, factor: u64) -> Linear {
        Linear {
            base: self.base.wrapping_mul(factor),
            dx: self.dx.wrapping_mul(factor),
            dy: self.dy.wrapping_mul(factor),
        }
    }

    #[inline(always)]
    pub fn at(self, shape: &Shape, lane: usize) -> u64 {
        let (column, row) = shape.place(lane);
        self.base.wrapping_add(self.dx.wrapping_mul(column.into())).wrapping_add(self.dy.wrapping_mul(row.into()))
    }

    /// Whether the steps are so small that [`Linear::spread`] cannot overflow.
    #[inline(always)]
    pub fn is_gentle(self) -> bool {
        const STEEP: u64 = 1 << 40;
        (self.dx.wrapping_add(STEEP) | self.dy.wrapping_add(STEEP)) < 2 * STEEP
    }

    /// How far below and above `base` a gentle value goes inside an extent.
    #[inline(always)]
    pub fn spread(self, extent: &Extent) -> (i64, i64) {
        let ends = |step: u64, (first, last): (i64, i64)| {
            let (first, last) = ((step as i64).wrapping_mul(first), (step as i64).wrapping_mul(last));
            (first.min(last), first.max(last))
        };
        let (across, down) = (ends(self.dx, extent.columns), ends(self.dy, extent.rows));
        (across.0.wrapping_add(down.0), across.1.wrapping_add(down.1))
    }

    /// Extends a narrow value to 64 bits, if no lane in the extent wraps around.
    #[inline(always)]
    pub fn widened(self, signed: bool, extent: &Extent) -> Option<Linear> {
        let extend = |value: u64| if signed { value as i32 as u64 } else { value as u32 as u64 };
        if self.is_uniform() {
            return Some(Linear::uniform(extend(self.base)));
        }
        let (below, above) = self.spread(extent);
        let lowest = extend(self.base.wrapping_add(below as u64)) as i64;
        let limit = if signed { i64::from(i32::MAX) } else { i64::from(u32::MAX) };
        (lowest + (above - below) <= limit).then_some(Linear { base: (lowest - below) as u64, ..self })
    }
}

pub struct Shape {
    pub lanes: usize,
    pub warps: usize,
    pub width: u32,
    height: u32,
    /// Each lane's column and row, up to the end of the last warp.
    pub columns: Box<[u32]>,
    pub rows: Box<[u32]>,
    pub all: Mask,
    /// Each group of eight lanes lies in one row, and all warps are laid out alike.
    pub regular: bool,
}

impl Shape {
    pub fn new([width, height, depth]: [u32; 3]) -> Shape {
        let lanes = (width * height * depth) as usize;
        let padded = lanes.next_multiple_of(32);
        let (mut columns, mut rows) = (Vec::with_capacity(padded), Vec::with_capacity(padded));
        // The lanes that pad the last warp go on in the last row.
        for row in 0..height * depth {
            let count = if row + 1 == height * depth { padded - rows.len() } else { width as usize };
            columns.extend(0..count as u32);
            rows.resize(columns.len(), row);
        }
        let regular = width % 32 == 0 || width == 8 || width == 16 || height * depth == 1;
        Shape {
            lanes,
            warps: padded / 32,
            width,
            height,
            columns: columns.into(),
            rows: rows.into(),
            all: Mask::first(lanes),
            regular,
        }
    }

    #[inline(always)]
    pub fn place(&self, lane: usize) -> (u32, u32) {
        (self.columns[lane], self.rows[lane])
    }

    pub fn height_in_rows(&self) -> u64 {
        u64::from(self.rows[self.lanes - 1]) + 1
    }

    pub fn thread(&self, lane: usize) -> [u32; 3] {
        let (column, row) = self.place(lane);
        [column, row % self.height, row / self.height]
    }

    /// Whether a value grows by `dx` from each lane to the next, also from row to row.
    #[inline(always)]
    pub fn is_flat(&self, value: Linear) -> bool {
        self.width as usize == self.lanes || value.dy == value.dx.wrapping_mul(self.width.into())
    }

    /// The value that is the lane's number times `stride`.
    #[inline(always)]
    pub fn per_lane(&self, stride: u64) -> Linear {
        let one_row = self.width as usize == self.lanes;
        Linear { base: 0, dx: stride, dy: if one_row { 0 } else { stride * u64::from(self.width) } }
    }

    #[inline(always)]
    pub fn extent(&self, lanes: &Mask) -> Extent {
        let (first, last) = lanes.span();
        let ((left, top), (right, bottom)) = (self.place(first), self.place(last));
        let columns = if top == bottom { (left.into(), right.into()) } else { (0, i64::from(self.width) - 1) };
        Extent { columns, rows: (top.into(), bottom.into()) }
    }
}
