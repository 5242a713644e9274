//! An interpreter in Rust. It cannot read the C header, and so calls the inline helpers as symbols.
//! It prints a backtrace, and then a folded profile of one label.

// Debian 12's Rust has no C string literals.
#![allow(unknown_lints, clippy::manual_c_str_literals)]

use std::ffi::{c_void, CStr};
use std::io::Write;
use std::os::raw::{c_char, c_int};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

/// Any of the header's records. Their insides are the library's business.
#[repr(C)]
#[derive(Default)]
struct Record([usize; 6]);

#[repr(C)]
struct Stack {
    low: usize,
    bytes: usize,
    interpreted_frames: *const c_void,
    exit_frames: *const c_void,
    labels: *const c_void,
}

/// The first members of `vmp_region`. Its `size` says that the rest are left out.
#[repr(C)]
struct Region {
    size: usize,
    code: *const u8,
    code_size: usize,
    name: *const u8,
    file: *const u8,
    line: [u32; 2],
    tier: [u32; 2],
}

const VMP_INTERPRETED: u32 = 2;
type Handle = *mut c_void;
type Sink = extern "C" fn(Handle, *const u8, usize) -> c_int;

#[link(name = "vm_profiler")]
extern "C" {
    fn vmp_push_record(head: *mut *const c_void, link: *mut Record);
    fn vmp_pop_record(head: *mut *const c_void, link: *const Record);
    fn vmp_push_interpreted_frame(stack: *mut Stack, frame: *mut Record, at: *const u8, flag: u8);
    fn vmp_set_position(frame: *mut Record, position: *const u8);
    fn vmp_pop_interpreted_frame(stack: *mut Stack, frame: *const Record);
    fn vmp_push_label(
        stack: *mut Stack,
        label: *mut Record,
        key: *const u8,
        key_size: usize,
        value: *const u8,
        value_size: usize,
    );
    fn vmp_pop_label(stack: *mut Stack, label: *const Record);
    fn vmp_push_exit_frame(stack: *mut Stack, frame: *mut Record);
    fn vmp_pop_exit_frame(stack: *mut Stack, frame: *const Record);
    fn vmp_mark_outermost_frame(stack: *mut Stack);

    fn vmp_last_error() -> *const c_char;
    fn vmp_this_thread() -> Handle;
    fn vmp_current_stack(thread: Handle) -> *mut Stack;
    fn vmp_add_region(map: Handle, region: *const Region, id: *mut u64) -> c_int;
    fn vmp_register_this_thread(name: *const u8) -> c_int;
    fn vmp_start(options: *const c_void) -> c_int;
    fn vmp_stop(profile: *mut Handle) -> c_int;
    fn vmp_cut_to_label(from: Handle, key: *const u8, value: *const u8, cut: *mut Handle) -> c_int;
    fn vmp_export(profile: Handle, extension: *const u8, sink: Sink, context: Handle) -> c_int;
    fn vmp_backtrace(sink: Sink, context: Handle) -> c_int;
    fn vmp_write_backtrace(descriptor: c_int, ucontext: *const c_void);
}

static BYTECODE: [u8; 2] = [0, 1];

unsafe fn check(status: c_int) {
    assert_eq!(status, 0, "{:?}", CStr::from_ptr(vmp_last_error()));
}

extern "C" fn print(_: Handle, bytes: *const u8, size: usize) -> c_int {
    let text = unsafe { std::slice::from_raw_parts(bytes, size) };
    std::io::stdout().write_all(text).is_err().into()
}

unsafe fn register(instruction: &u8, name: &[u8]) {
    let region = Region {
        size: std::mem::size_of::<Region>(),
        code: instruction,
        code_size: 1,
        name: name.as_ptr(),
        file: b"app.js\0".as_ptr(),
        line: [7, 0],
        tier: [VMP_INTERPRETED, 0],
    };
    check(vmp_add_region(null_mut(), &region, null_mut()));
}

#[inline(never)]
fn spin() {
    let end = Instant::now() + Duration::from_millis(300);
    while Instant::now() < end {}
}

#[inline(never)]
unsafe fn interpret(stack: *mut Stack) {
    let mut frame = Record::default();
    let mut exit = Record::default();
    vmp_push_interpreted_frame(stack, &mut frame, &BYTECODE[0], 0);
    vmp_set_position(&mut frame, &BYTECODE[1]);
    vmp_push_exit_frame(stack, &mut exit);
    spin();
    vmp_pop_exit_frame(stack, &exit);
    check(vmp_backtrace(print, null_mut()));
    vmp_write_backtrace(2, null());
    vmp_pop_interpreted_frame(stack, &frame);
}

#[inline(never)]
unsafe fn root(stack: *mut Stack) {
    let mut label = Record::default();
    vmp_mark_outermost_frame(stack);
    vmp_push_label(stack, &mut label, b"isolate".as_ptr(), 7, b"a".as_ptr(), 1);
    interpret(stack);
    vmp_pop_label(stack, &label);
}

unsafe fn check_a_bare_record() {
    let mut head: *const c_void = null();
    let mut record = Record::default();
    let address = &record as *const Record as usize;
    vmp_push_record(&mut head, &mut record);
    assert_eq!((head as usize, record.0[1]), (address, address));
    vmp_pop_record(&mut head, &record);
    assert!(head.is_null());
}

fn main() {
    unsafe {
        check_a_bare_record();
        register(&BYTECODE[0], b"start\0");
        register(&BYTECODE[1], b"run\0");
        let stack = vmp_current_stack(vmp_this_thread());
        let (mut profile, mut cut) = (null_mut(), null_mut());
        check(vmp_register_this_thread(null()));
        check(vmp_start(null()));
        root(stack);
        check(vmp_stop(&mut profile));
        let lists = [(*stack).interpreted_frames, (*stack).exit_frames, (*stack).labels];
        assert!(lists.iter().all(|head| head.is_null()));
        check(vmp_cut_to_label(profile, b"isolate\0".as_ptr(), b"a\0".as_ptr(), &mut cut));
        check(vmp_export(cut, b".folded\0".as_ptr(), print, null_mut()));
    }
}
