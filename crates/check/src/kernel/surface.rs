//! An access outside a surface, which goes by coordinates and not by an address.

use cuvet_fault::AccessKind;
use cuvet_report::{FindingId, Kind};

use super::{Incident, who};

pub(super) fn outside(incident: &Incident, kind: AccessKind, [x, y, z]: [i32; 3], extent: [u32; 3]) -> FindingId {
    let (kernel, [width, height, depth]) = (incident.kernel(), extent);
    let verb = if kind == AccessKind::Read { t!("reads", "读取") } else { t!("writes", "写入") };
    let (finding, _) = incident.send((Kind::OutOfBounds, "surface"), |draft| {
        draft.label(who(&incident.fault.actor));
        draft.message(t!(
            "{kernel} {verb} at ({x}, {y}, {z}), outside a surface of {width} bytes by {height} by {depth}",
            "{kernel} 在 ({x}, {y}, {z}) 处{verb}，超出了 {width} 字节 × {height} × {depth} 的表面"
        ));
        draft.help(t!(
            "x counts bytes, not elements; test the coordinates, or pass cudaBoundaryModeClamp or cudaBoundaryModeZero",
            "x 以字节而不是元素为单位；请先检查坐标，或传入 cudaBoundaryModeClamp 或 cudaBoundaryModeZero"
        ));
    });
    finding
}
