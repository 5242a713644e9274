/* The C interface to vm_profiler. Each function stands for the C++ one of like name, whose header
 * has the details.
 *
 * A struct that begins with `size` may grow in later releases. Zero it, set `size` to its sizeof,
 * and fill in what you need: zero always means the default. Strings end in NUL, and may be NULL
 * where they are optional. Nothing is async-signal-safe unless it says so.
 */
#ifndef VM_PROFILER_VMP_H_
#define VM_PROFILER_VMP_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VMP_VERSION "0.2.0"
#define VMP_VERSION_MAJOR 0
#define VMP_VERSION_MINOR 2
#define VMP_VERSION_PATCH 0
/* For #if: 1.2.3 would be 10203. It is not defined in 0.1.0, where #if takes it as 0. */
#define VMP_VERSION_NUMBER (VMP_VERSION_MAJOR * 10000 + VMP_VERSION_MINOR * 100 + VMP_VERSION_PATCH)
/* Of the library that was loaded. */
const char* vmp_version(void);

typedef enum {
  VMP_OK,
  VMP_INVALID_ARGUMENT,
  VMP_NOT_FOUND,
  VMP_WRONG_STATE,
  VMP_SYSTEM_ERROR
} vmp_status;
/* Why the calling thread's last call failed. */
const char* vmp_last_error(void);

/* Receives output in pieces. Returns 0, or anything else to fail the call. */
typedef int (*vmp_sink)(void* context, const char* bytes, size_t size);

/* ---- Unwind rules (codemap/unwind_rule.h, codemap/layouts.h) ---- */

typedef enum {
  VMP_UNCHANGED,
  VMP_UNDEFINED,
  VMP_AT_CFA,      /* [CFA + offset] */
  VMP_AT_REGISTER, /* [base + offset] */
  VMP_CFA_PLUS,    /* CFA + offset */
  VMP_IN_REGISTER  /* base + offset */
} vmp_location_kind;

/* Registers have their DWARF numbers. On x86-64, rbx is 3, rbp 6 and rsp 7. On AArch64, xN is N
 * and sp 31. */
typedef struct {
  vmp_location_kind kind;
  uint8_t base;
  int32_t offset;
} vmp_location;

typedef struct {
  size_t size;
  vmp_location cfa; /* VMP_IN_REGISTER, or VMP_AT_REGISTER and then plus cfa_addend. */
  int32_t cfa_addend;
  vmp_location return_address;
  vmp_location registers[32];
  /* For a generated interpreter. The bytecode is at function + (position >> shift) + bias. */
  vmp_location function, position;
  uint8_t position_shift;
  int32_t bias;
  int signal_frame, return_address_signed;
} vmp_rule;

typedef enum {
  VMP_FRAMELESS_LEAF,
  VMP_FRAME_POINTER_FUNCTION,
  VMP_FIXED_SIZE_FRAME,
  VMP_TAIL_CALL_SHUFFLE,
  VMP_DROPPING_ADAPTOR,
  VMP_ARGUMENTS_ADAPTOR,
  VMP_ENTRY_FRAME,
  VMP_EXIT_FRAME
} vmp_layout_kind;

typedef struct {
  size_t size;
  vmp_layout_kind kind;
  int32_t popped_bytes; /* For a shuffle, the outgoing bytes. */
  int32_t frame_bytes;
  uint8_t caller_sp_register, return_address_register, frame_pointer_register;
} vmp_layout;

typedef struct vmp_rules_builder vmp_rules_builder;
typedef struct vmp_rules vmp_rules;

/* NULL if there is no memory. */
vmp_rules_builder* vmp_rules_builder_new(void);
void vmp_rules_builder_free(vmp_rules_builder* builder);
/* With no rule, adds a gap. */
vmp_status vmp_rules_add(vmp_rules_builder* builder, uint32_t offset, const vmp_rule* rule);
vmp_status vmp_rules_add_layout(vmp_rules_builder* builder, const vmp_layout* layout,
                                const uint32_t* offsets, size_t count);
/* Leaves the builder empty. */
vmp_status vmp_rules_build(vmp_rules_builder* builder, vmp_rules** rules);
vmp_status vmp_rules_from_eh_frame(const void* section, size_t section_size,
                                   uintptr_t section_address, uintptr_t code, size_t code_size,
                                   vmp_rules** rules);
/* With a `section_address` of 0, the section holds absolute addresses and may be put anywhere. */
vmp_status vmp_rules_to_eh_frame(const vmp_rules* rules, uintptr_t code, size_t code_size,
                                 uintptr_t section_address, vmp_sink sink, void* context);
/* Reads a rule back, such as for the vmp_entry of the code that a jump leads to. Set `rule->size`
 * first. It fails with VMP_NOT_FOUND in a gap, and with VMP_WRONG_STATE for a rule that needs a
 * DWARF expression, which only imported ones do. */
vmp_status vmp_rules_at(const vmp_rules* rules, uint32_t offset, vmp_rule* rule);

typedef struct {
  uint32_t offset;
  const vmp_rule* rule;
} vmp_entry;

typedef struct {
  size_t size;
  const vmp_entry* entries;
  size_t entry_count;
  int callees_pop_arguments, first_call_builds_frame;
  const vmp_rules* supplied;
} vmp_infer_options;

/* From machine code (codemap/infer/infer.h). `options` and `unsure_instructions` may be NULL. */
vmp_status vmp_infer_rules(const void* code, size_t code_size, uintptr_t address,
                           const vmp_infer_options* options, vmp_rules** rules,
                           size_t* unsure_instructions);
void vmp_rules_free(vmp_rules* rules);

/* ---- The code map (codemap/code_map.h). A NULL map is the process's. ---- */

typedef struct vmp_code_map vmp_code_map;
typedef uint64_t vmp_region_id;

typedef enum {
  VMP_BASELINE,
  VMP_OPTIMIZED,
  VMP_INTERPRETED,
  VMP_STUB,
  VMP_NATIVE,
  VMP_JIT
} vmp_tier;

typedef struct {
  const char* name;
  const char* file;
  uint32_t line;
} vmp_function;

/* Inlined calls are numbered from 1, and 0 is the region's own function. */
typedef struct {
  vmp_function callee;
  uint32_t call_line, call_column;
  uint32_t caller;
} vmp_inlined_call;

typedef struct {
  uint32_t offset, line, column;
  uint32_t inlined_call;
} vmp_position;

typedef struct {
  size_t size;
  uintptr_t code;
  size_t code_size;
  vmp_function function;
  vmp_tier tier;
  const vmp_rules* rules;
  const vmp_position* positions;
  size_t position_count;
  const vmp_inlined_call* inlined_calls;
  size_t inlined_call_count;
  int replaces_interpreted_frame;
} vmp_region;

/* A map of your own, for vmp_walk. NULL if there is no memory. */
vmp_code_map* vmp_code_map_new(void);
void vmp_code_map_free(vmp_code_map* map);
/* Catches up with the libraries that are loaded. A running profile does this by itself. */
vmp_status vmp_refresh_native_code(vmp_code_map* map);

/* All of these copy their inputs, and `id` may be NULL. */
vmp_status vmp_add_region(vmp_code_map* map, const vmp_region* region, vmp_region_id* id);
vmp_status vmp_add_override(vmp_code_map* map, const vmp_region* region, vmp_region_id* id);
vmp_status vmp_add_arena(vmp_code_map* map, uintptr_t start, size_t size, const char* name,
                         const vmp_rule* rule, vmp_region_id* id);
vmp_status vmp_add_alias(vmp_code_map* map, uintptr_t start, size_t size, uintptr_t original,
                         vmp_region_id* id);
vmp_status vmp_move_region(vmp_code_map* map, vmp_region_id id, uintptr_t new_start);
vmp_status vmp_remove_region(vmp_code_map* map, vmp_region_id id);

/* Calls `visit` with the region's function, and then with each one inlined at the offset. */
vmp_status vmp_describe(vmp_code_map* map, vmp_region_id id, uint32_t offset,
                        void (*visit)(void* context, const vmp_function* function, uint32_t line,
                                      vmp_tier tier),
                        void* context);
/* Like vmp_rules_at, for the instruction at any address. */
vmp_status vmp_rule_at_address(vmp_code_map* map, uintptr_t address, vmp_rule* rule);

/* A keeper lets vmp_describe name code that was removed after a walk found it. The handler calls
 * vmp_pin_code, walks, queues the frames, and calls vmp_unpin_code. Those two are async-signal-safe
 * wherever vmp_walk is. The consumer drains its queues between the beginning and the end of a pass.
 */
typedef struct vmp_name_keeper vmp_name_keeper;
typedef struct vmp_pin vmp_pin;

/* NULL if there is no memory. Free it before its map. */
vmp_name_keeper* vmp_name_keeper_new(vmp_code_map* map);
void vmp_name_keeper_begin_pass(vmp_name_keeper* keeper);
void vmp_name_keeper_end_pass(vmp_name_keeper* keeper);
void vmp_name_keeper_free(vmp_name_keeper* keeper);
/* The result may be NULL, and must be passed to vmp_unpin_code on the same thread even then. */
vmp_pin* vmp_pin_code(vmp_code_map* map);
void vmp_unpin_code(vmp_code_map* map, vmp_pin* pin);

/* ---- Stacks and their records (vm_profiler/stacks.h) ----
 * Only the thread that runs on a stack changes it. Pop records in the reverse of the order that you
 * pushed them. All but vmp_this_thread is async-signal-safe. */

typedef struct {
  const void* previous;
  uintptr_t seal;
} vmp_link;

typedef struct {
  vmp_link link;
  uintptr_t stack_address;
  const void* position;
  uint8_t replaces_compiled_frame;
  uint8_t frame_check[7]; /* vmp_push_interpreted_frame sets it. Other code need not. */
} vmp_interpreted_frame;

typedef struct {
  vmp_link link;
  uintptr_t return_address, stack_pointer, frame_pointer;
} vmp_exit_frame;

typedef struct {
  vmp_link link;
  const char* key;
  size_t key_size;
  const char* value;
  size_t value_size;
} vmp_label;

/* For a coroutine, zero one of these and set its bounds. To undo what a longjmp skipped, copy it
 * before setjmp and pass the copy to vmp_stack_restore. That also ends the resumes that the jump
 * came out of. */
typedef struct vmp_stack {
  uintptr_t low;
  size_t bytes;
  const void *interpreted_frames, *exit_frames, *labels;
  struct vmp_stack* resumer;
  uintptr_t outermost_frame;
  uint32_t unwalkable_depth;
} vmp_stack;

typedef struct vmp_thread vmp_thread;

/* Lasts until the thread exits. */
vmp_thread* vmp_this_thread(void);
vmp_stack* vmp_current_stack(vmp_thread* thread);
void vmp_stack_restore(vmp_stack* stack, const vmp_stack* saved);

/* The functions that are marked VMP_INLINE are also symbols of the library, for other languages.
 * Define VMP_NO_INLINE to call those from C, or to run a binding generator over this header. The
 * inline ones need GNU extensions, so MSVC always calls the library's. */
#if !defined(__GNUC__) && !defined(VMP_NO_INLINE)
#define VMP_NO_INLINE
#endif
#ifdef VMP_NO_INLINE
#define VMP_INLINE
#else
#define VMP_INLINE static inline __attribute__((always_inline, unused))
#endif

VMP_INLINE void vmp_push_record(const void** head, vmp_link* link);
VMP_INLINE void vmp_pop_record(const void** head, const vmp_link* link);

/* Publishes an activation of the calling function, which must not return before the pop. */
VMP_INLINE void vmp_push_interpreted_frame(vmp_stack* stack, vmp_interpreted_frame* frame,
                                           const void* position, uint8_t replaces_compiled_frame);
VMP_INLINE void vmp_set_position(vmp_interpreted_frame* frame, const void* position);
VMP_INLINE void vmp_pop_interpreted_frame(vmp_stack* stack, const vmp_interpreted_frame* frame);

/* The text must last until the pop. */
VMP_INLINE void vmp_push_label(vmp_stack* stack, vmp_label* label, const char* key, size_t key_size,
                               const char* value, size_t value_size);
VMP_INLINE void vmp_pop_label(vmp_stack* stack, const vmp_label* label);

/* Publishes the calling function. */
void vmp_push_exit_frame(vmp_stack* stack, vmp_exit_frame* frame);
VMP_INLINE void vmp_pop_exit_frame(vmp_stack* stack, const vmp_exit_frame* frame);

/* Makes the calling function the root of a coroutine's stack. */
VMP_INLINE void vmp_mark_outermost_frame(vmp_stack* stack);

/* These go around a switch to a coroutine, in one function. */
void vmp_begin_resume(vmp_thread* thread, vmp_stack* coroutine, vmp_exit_frame* resumed_from);
void vmp_end_resume(vmp_thread* thread, const vmp_exit_frame* resumed_from);

void vmp_begin_not_walkable(vmp_stack* stack);
void vmp_end_not_walkable(vmp_stack* stack);

/* ---- An interpreter's own chain of frames (vm_profiler/frame_chain.h) ---- */

typedef struct {
  const char* name;
  uint64_t value;
} vmp_constant;

/* Each string is an expression. docs/interpreters.md defines them. */
typedef struct {
  size_t size;
  const vmp_constant* constants;
  size_t constant_count;
  const char *head, *next, *function, *position, *stack_address;
  const char *name, *file, *first_line, *line;
  const char* identity;
} vmp_frame_chain;

vmp_status vmp_add_frame_chain(const vmp_frame_chain* chain);

/* ---- Walking from a handler of your own (vm_profiler/walk.h) ---- */

enum { VMP_FRAME_INTERRUPTED, VMP_FRAME_CALLER, VMP_FRAME_INTERPRETED };
enum { VMP_LINK_EXACT, VMP_LINK_GUESSED, VMP_LINK_GAP };
/* Where the rule came from by which a walk left a frame. */
enum {
  VMP_PROVENANCE_VM,
  VMP_PROVENANCE_COMPILER,
  VMP_PROVENANCE_INFERRED,
  VMP_PROVENANCE_GUESSED,
  VMP_PROVENANCE_NONE
};

typedef struct {
  vmp_region_id region; /* 0 for an address that is in none. */
  uint32_t offset;
  uintptr_t address;
  uint8_t kind, link, replaced, provenance;
} vmp_frame;

/* Fills `frames`, leaf first, and returns their number. `*why_incomplete` becomes NULL for a
 * complete stack. With no context or no thread it returns 0, and says so there. Async-signal-safe,
 * once `map` has been used outside a handler. */
size_t vmp_walk(vmp_code_map* map, const void* ucontext, const vmp_thread* thread,
                vmp_frame* frames, size_t capacity, const char** why_incomplete);

/* Enough of a stopped thread to walk its stack later. */
typedef struct {
  size_t size;
  uintptr_t pc;
  uintptr_t registers[32];    /* By DWARF number. */
  uint32_t unknown_registers; /* Has a bit for each register whose value is not known. */
  uintptr_t start;            /* Where `bytes` were. It should include the red zone. */
  const void* bytes;
  size_t byte_count;
  const void* records; /* From vmp_copy_stack. NULL for a copy that comes from elsewhere. */
  size_t record_bytes;
} vmp_stack_copy;

/* Copies as much as fits into `buffer`, and makes `copy` point into that. Set `copy->size` first.
 * It is async-signal-safe, and so does not set vmp_last_error. */
vmp_status vmp_copy_stack(const void* ucontext, const vmp_thread* thread, void* buffer,
                          size_t capacity, vmp_stack_copy* copy);
/* Like vmp_walk, but it reads only the copy. */
size_t vmp_walk_copy(vmp_code_map* map, const vmp_stack_copy* copy, vmp_frame* frames,
                     size_t capacity, const char** why_incomplete);

/* ---- The profiler (vm_profiler/profiler.h, vm_profiler/export.h) ---- */

typedef enum {
  VMP_CLOCK_CPU,
  VMP_CLOCK_CPU_TIMER,
  VMP_CLOCK_TASK,
  VMP_CLOCK_WALL,
  VMP_CLOCK_NONE
} vmp_clock;

typedef struct {
  size_t size;
  vmp_clock clock;
  uint32_t hz;
  int signal;
  size_t max_depth;
  size_t buffer_bytes;
  int64_t keep_last_ns;
  int leave_native_code_unnamed;
  int read_jit_listings;
  uint64_t reserved; /* Must be zero. The example of 0.1.0 sets it, and expects a refusal. */
  int sample_all_threads;
  int keep_code;
} vmp_options;

typedef struct vmp_profile vmp_profile;

vmp_status vmp_register_this_thread(const char* name);
void vmp_unregister_this_thread(void);
int64_t vmp_this_thread_id(void);
vmp_status vmp_set_thread_sampled(int64_t thread_id, int sampled);
/* These go around a blocking call that cannot take EINTR. Pass the second what the first gave. */
uint64_t vmp_block_interrupts(void);
void vmp_unblock_interrupts(uint64_t token);

/* `options` may be NULL. */
vmp_status vmp_start(const vmp_options* options);
vmp_status vmp_pause(void);
vmp_status vmp_resume(void);
vmp_status vmp_take_snapshot(vmp_profile** profile);
/* With NULL, the profile is dropped. */
vmp_status vmp_stop(vmp_profile** profile);

typedef struct {
  size_t size;
  const char* name;
  const char* detail;
  int64_t start_ns; /* From vmp_now_ns for an interval that ends now, or 0 for an instant. */
  int with_stack;
} vmp_marker;

typedef enum { VMP_NUMBER, VMP_BYTES } vmp_unit;

int64_t vmp_now_ns(void);
vmp_status vmp_add_marker(const vmp_marker* marker);
vmp_status vmp_set_counter(const char* name, int64_t value, vmp_unit unit);
vmp_status vmp_set_script_source(const char* file, const char* text, size_t text_size);

typedef enum { VMP_TIME, VMP_ALLOCATED_BYTES, VMP_LIVE_BYTES } vmp_metric;

vmp_status vmp_set_metric(vmp_profile* profile, vmp_metric metric);
vmp_status vmp_cut_to_label(const vmp_profile* profile, const char* key, const char* value,
                            vmp_profile** cut);

/* As View in vm_profiler/view.h. A null or empty text, and a time of zero, select everything. For
 * labels, use vmp_cut_to_label. */
typedef struct {
  size_t size;
  int script_only;
  int merge_tiers;
  const char* function;
  const char* thread;
  int64_t from_ns;
  int64_t to_ns;
} vmp_view;

vmp_status vmp_apply_view(const vmp_profile* profile, const vmp_view* view, vmp_profile** viewed);
vmp_status vmp_name_native_code(const vmp_profile* profile, vmp_profile** named);
vmp_status vmp_check_profile_path(const char* path);
vmp_status vmp_save_profile(const vmp_profile* profile, const char* path);
/* `extension` picks the format, such as ".pb.gz". */
vmp_status vmp_export(const vmp_profile* profile, const char* extension, vmp_sink sink,
                      void* context);
vmp_status vmp_summarize(const vmp_profile* profile, vmp_sink sink, void* context);
void vmp_profile_free(vmp_profile* profile);

/* Reading a profile (vm_profiler/profile.h). Set the struct's `size` first. Each call fails with
 * VMP_NOT_FOUND past the last item. The strings last as long as the profile. */

/* Identifies a frame together with its callers. 0 is the empty stack. */
typedef uint32_t vmp_stack_id;

typedef struct {
  size_t size;
  int64_t id;
  const char* name;
  const char* failure; /* Why it could not be sampled, or NULL. */
  size_t sample_count;
  uint64_t interrupts, lost_to_full_buffer, lost_to_overload;
} vmp_thread_info;

typedef struct {
  size_t size;
  int64_t time_ns, weight_ns, cpu_time_ns;
  vmp_stack_id stack;
  /* NULL for a complete stack. "no stack" is for time that was not walked, such as the kernel's,
   * which the summary leaves out of its share of complete stacks. */
  const char* why_incomplete;
} vmp_sample_info;

typedef struct {
  size_t size;
  vmp_stack_id caller;
  vmp_function function;
  uint32_t line, column;
  vmp_tier tier;
  int is_inlined;
  int is_note; /* It is not code, but such as "[gap]" or "[kernel]". */
} vmp_frame_info;

vmp_status vmp_profile_thread(const vmp_profile* profile, size_t thread, vmp_thread_info* info);
vmp_status vmp_profile_sample(const vmp_profile* profile, size_t thread, size_t sample,
                              vmp_sample_info* info);
/* Gives the stack's leaf. */
vmp_status vmp_profile_frame(const vmp_profile* profile, vmp_stack_id stack, vmp_frame_info* info);

/* ---- Allocations (vm_profiler/allocations.h) ---- */

typedef struct {
  size_t size;
  uint64_t interval;
  uint64_t seed; /* 0 for none. */
  int skip_native, skip_managed;
  int omit_earlier_live_blocks;
} vmp_allocation_options;

/* `options` may be NULL. */
vmp_status vmp_start_allocation_sampling(const vmp_allocation_options* options);
vmp_status vmp_stop_allocation_sampling(void);
void vmp_report_allocation(const void* object, size_t size, const char* type);
void vmp_report_move(const void* from, const void* to);
void vmp_report_object_freed(const void* object);
void vmp_report_range_freed(const void* start, size_t size);

/* ---- Standard JIT interfaces (vm_profiler/interop.h) ---- */

vmp_status vmp_start_exception_unwinding(void);
void vmp_stop_exception_unwinding(void);
vmp_status vmp_start_gdb_jit(void);
void vmp_stop_gdb_jit(void);
vmp_status vmp_start_jitdump(void);
void vmp_stop_jitdump(void);
vmp_status vmp_start_perf_map(void);
void vmp_stop_perf_map(void);
vmp_status vmp_register_eh_frame(const void* eh_frame);
void vmp_deregister_eh_frame(const void* eh_frame);

/* ---- The calling thread's stack as text (vm_profiler/backtrace.h) ---- */

vmp_status vmp_backtrace(vmp_sink sink, void* context);
/* Async-signal-safe. `ucontext` is the third argument of a crash handler, or NULL. */
void vmp_write_backtrace(int descriptor, const void* ucontext);

/* ---- The verifier (vm_profiler/verifier.h) ---- */

typedef struct {
  size_t size;
  vmp_code_map* map;
  int frame_pointers; /* Checks a plain frame-pointer walk instead. */
  uint64_t max_steps;
  size_t max_depth;
  /* Runs in a signal handler at each step. Returns what is wrong, or NULL. */
  const char* (*check_walk)(void* context, const vmp_frame* frames, size_t count);
  int walk_copies; /* Copies the stack at each step, and checks a walk of the copy. */
} vmp_verify_options;

typedef struct vmp_report vmp_report;

/* `options` may be NULL. Both callbacks get `context`. */
vmp_status vmp_verify(void (*function)(void* context), void* context,
                      const vmp_verify_options* options, vmp_report** report);
void vmp_run_unverified(void (*function)(void* context), void* context);
uint64_t vmp_report_steps(const vmp_report* report);
uint64_t vmp_report_exact_steps(const vmp_report* report);
vmp_status vmp_write_report(const vmp_report* report, vmp_sink sink, void* context);
void vmp_report_free(vmp_report* report);

/* ---- The bodies of the inline functions ---- */

#ifndef VMP_NO_INLINE

VMP_INLINE void vmp_push_record(const void** head, vmp_link* link) {
  link->previous = __atomic_load_n(head, __ATOMIC_RELAXED);
  link->seal = (uintptr_t)link->previous ^ (uintptr_t)link;
  __atomic_store_n(head, link, __ATOMIC_RELEASE);
}

VMP_INLINE void vmp_pop_record(const void** head, const vmp_link* link) {
  __atomic_store_n(head, link->previous, __ATOMIC_RELEASE);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

VMP_INLINE void vmp_push_interpreted_frame(vmp_stack* stack, vmp_interpreted_frame* frame,
                                           const void* position, uint8_t replaces_compiled_frame) {
  const uintptr_t in_frame = (uintptr_t)__builtin_dwarf_cfa() - 1;
  const uint64_t check = ((uintptr_t)__builtin_return_address(0) & 0xffffffff) |
                         (((in_frame >> 3) ^ 0xa5c396) & 0xffffff) << 32;
  frame->stack_address = in_frame;
  frame->position = position;
  frame->replaces_compiled_frame = replaces_compiled_frame;
  __builtin_memcpy(frame->frame_check, &check, sizeof frame->frame_check);
  vmp_push_record(&stack->interpreted_frames, &frame->link);
}

VMP_INLINE void vmp_set_position(vmp_interpreted_frame* frame, const void* position) {
  __atomic_store_n(&frame->position, position, __ATOMIC_RELAXED);
}

VMP_INLINE void vmp_pop_interpreted_frame(vmp_stack* stack, const vmp_interpreted_frame* frame) {
  vmp_pop_record(&stack->interpreted_frames, &frame->link);
}

VMP_INLINE void vmp_push_label(vmp_stack* stack, vmp_label* label, const char* key, size_t key_size,
                               const char* value, size_t value_size) {
  label->key = key;
  label->key_size = key_size;
  label->value = value;
  label->value_size = value_size;
  vmp_push_record(&stack->labels, &label->link);
}

VMP_INLINE void vmp_pop_label(vmp_stack* stack, const vmp_label* label) {
  vmp_pop_record(&stack->labels, &label->link);
}

VMP_INLINE void vmp_pop_exit_frame(vmp_stack* stack, const vmp_exit_frame* frame) {
  vmp_pop_record(&stack->exit_frames, &frame->link);
}

VMP_INLINE void vmp_mark_outermost_frame(vmp_stack* stack) {
  __atomic_store_n(&stack->outermost_frame, (uintptr_t)__builtin_dwarf_cfa() - 1, __ATOMIC_RELEASE);
}

#endif /* VMP_NO_INLINE */

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* VM_PROFILER_VMP_H_ */
