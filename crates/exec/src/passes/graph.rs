//! Strongly connected components, for loops and for recursion.

use rustc_hash::FxHashMap;

/// The components that can be reached from `roots`, each before those that lead to it.
/// A component's first node is the one by which it was entered.
pub fn components<Edges: IntoIterator<Item = u32>>(roots: &[u32], edges: impl Fn(u32) -> Edges) -> Vec<Vec<u32>> {
    const DONE: usize = usize::MAX;
    // Tarjan's algorithm with its own stack, since the graph's depth is the input's choice.
    let mut position: FxHashMap<u32, usize> = FxHashMap::default();
    let (mut open, mut found) = (Vec::new(), Vec::new());
    let mut path: Vec<(usize, usize, Edges::IntoIter)> = Vec::new();
    let mut roots = roots.iter().copied();
    loop {
        let next = match path.last_mut() {
            Some((_, _, successors)) => successors.next(),
            None => roots.next(),
        };
        let reached = match next {
            Some(node) => match position.get(&node) {
                Some(&known) => known,
                None => {
                    position.insert(node, open.len());
                    path.push((open.len(), open.len(), edges(node).into_iter()));
                    open.push(node);
                    continue;
                }
            },
            None => match path.pop() {
                None => return found,
                Some((own, lowest, _)) if lowest == own => {
                    let component = open.split_off(own);
                    position.extend(component.iter().map(|&node| (node, DONE)));
                    found.push(component);
                    continue;
                }
                Some((_, lowest, _)) => lowest,
            },
        };
        if let Some((_, lowest, _)) = path.last_mut() {
            *lowest = reached.min(*lowest);
        }
    }
}
