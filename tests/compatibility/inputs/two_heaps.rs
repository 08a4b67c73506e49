//! Rust's own blocks come from an allocator in the program, while libc's and `System`'s come from
//! malloc. Threads use both, and pass blocks of both to the main thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, ptr, thread};

const CAPACITY: usize = 256 << 20;
static mut MEMORY: [u8; CAPACITY] = [0; CAPACITY];

/// Hands out `MEMORY` from front to back, and never reuses it.
struct Bump(AtomicUsize);

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let padded = layout.size() + layout.align();
        let offset = self.0.fetch_add(padded, Ordering::Relaxed);
        if offset + padded > CAPACITY {
            return ptr::null_mut();
        }
        let start = ptr::addr_of_mut!(MEMORY).cast::<u8>().add(offset);
        start.add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Bump = Bump(AtomicUsize::new(0));

fn layout(index: usize) -> Layout {
    Layout::from_size_align(1 + index % 3000, 1 << (index % 13)).unwrap()
}

/// Returns blocks of malloc's, by index, in a map of the program's own.
fn allocate() -> BTreeMap<String, usize> {
    let block = |index| unsafe {
        // realpath returns a block that the standard library frees.
        assert!(fs::canonicalize(".").unwrap().is_absolute());
        let block = System.alloc(layout(index));
        assert!(!block.is_null() && block as usize % layout(index).align() == 0);
        block.write_bytes(index as u8, layout(index).size());
        (index.to_string(), block as usize)
    };
    (0..20000).map(block).collect()
}

fn main() {
    let threads: Vec<_> = (0..4).map(|_| thread::spawn(allocate)).collect();
    let mut total = 0;
    for (index, address) in threads.into_iter().flat_map(|each| each.join().unwrap()) {
        let (block, layout) = (address as *mut u8, layout(index.parse().unwrap()));
        unsafe {
            total += u64::from(*block.add(layout.size() - 1));
            System.dealloc(block, layout);
        }
    }
    println!("{total}");
}
