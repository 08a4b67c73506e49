#include "lib/unwind/modules.h"

#include "lib/base/locks.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/stack.h"
#include "lib/unwind/eh_frame.h"
#include "lib/unwind/permanent.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>

/* glibc's struct dl_find_object, which 2.34 does not declare. `rest` has room to spare. */
struct found_object {
    uint64_t flags;
    const uint8_t *start, *end;
    const struct link_map *map;
    uint64_t rest[12];
};

static int (*find_object)(void *address, struct found_object *found);
static const struct ph_module *permanent, *transient, *program;
static char scratch[PATH_MAX];

/* The static library is linked into one piece between these (lib/unwind/archive.ld). */
extern PH_HIDDEN const char ph_code_start[] __attribute__((weak));
extern PH_HIDDEN const char ph_code_end[] __attribute__((weak));
static struct ph_range own_code;

static struct ph_build_id build_id_of(const struct ph_dso *object) {
    struct ph_build_id id = {0};
    for (size_t index = 0; index < object->segment_count; index++) {
        const ph_segment *segment = &object->segments[index];
        if (segment->p_type != PT_NOTE)
            continue;
        struct ph_cursor bytes = ph_object_bytes(object, object->base + segment->p_vaddr);
        ph_elf_read_notes(ph_take(&bytes, segment->p_filesz), segment->p_align, &id);
    }
    return id;
}

/* Puts the current directory and a slash in `scratch`, and returns their length. */
static size_t find_directory(void) {
    const long size = PH_SYSCALL(SYS_getcwd, scratch, sizeof scratch);
    if (size <= 0)
        return 0;
    scratch[size - 1] = '/';
    return (size_t)size;
}

static void find_code(struct ph_module *module) {
    const struct ph_dso *object = &module->object;
    for (size_t index = 0; index < object->segment_count; index++) {
        const ph_segment *segment = &object->segments[index];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            const uintptr_t start = object->base + segment->p_vaddr;
            module->code = (struct ph_range){start, start + segment->p_memsz};
            module->code_offset = segment->p_offset;
            return;
        }
    }
}

static struct ph_module *add(const struct ph_module **list, const struct ph_dso *object,
                             const char *name) {
    /* A name without a slash is the kernel's own object, which has no file. */
    const size_t offset = name[0] != '/' && strrchr(name, '/') ? find_directory() : 0;
    const size_t size = strlen(name) + 1;
    struct ph_module *module = ph_permanent_allocate(sizeof *module + offset + size);
    if (!module)
        return NULL;
    *module = (struct ph_module){
        .next = *list, .object = *object, .build_id = build_id_of(object), .name_offset = offset};
    find_code(module);
    memcpy(module->path, scratch, offset);
    memcpy(module->path + offset, name, size);
    *list = module;
    return module;
}

/* AT_EXECFN may name a script, and /proc/self/exe the loader, if that was run by hand. */
static const char *program_path(void) {
    const long length =
        PH_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", scratch, sizeof scratch - 1);
    if (length > 0 && getauxval(AT_BASE) != 0) {
        scratch[length] = '\0';
        return scratch;
    }
    const char *name = (const char *)getauxval(AT_EXECFN);
    return name ? name : "";
}

static bool add_permanent(const struct ph_dso *object, const void *unused) {
    (void)unused;
    struct ph_module *module =
        add(&permanent, object, *object->name ? object->name : program_path());
    if (module) {
        module->is_permanent = true;
        module->is_loader = ph_dso_defines(object, "__tls_get_addr");
        program = *object->name || program ? program : module;
    }
    return false;
}

static struct ph_range find_own_code(void) {
    if (ph_code_start)
        return (struct ph_range){(uintptr_t)ph_code_start, (uintptr_t)ph_code_end};
    const void *inside = (const void *)find_own_code;
    struct ph_dso self;
    if (!ph_dso_find(PH_SELF, ph_dso_contains, inside, &self))
        return (struct ph_range){0};
    const ph_segment *segment = ph_dso_segment(&self, inside);
    const uintptr_t start = self.base + segment->p_vaddr;
    return (struct ph_range){start, start + segment->p_memsz};
}

void ph_modules_start(void) {
    ph_dso_find(PH_ANYWHERE, add_permanent, NULL, NULL);
    find_object = ph_function_find(PH_ANYWHERE, "_dl_find_object");
    own_code = find_own_code();
}

const struct ph_module *ph_module_of_program(void) {
    return program;
}

bool ph_is_own_code(uintptr_t address) {
    return address >= own_code.from && address < own_code.to;
}

/* Linkers put the headers on an object's first page. */
static bool read_headers(const struct found_object *found, struct ph_dso *object) {
    const ElfW(Ehdr) *header = (const void *)found->start;
    if (!ph_is_readable((uintptr_t)header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    const struct ph_cursor page = {found->start, PH_MIN_PAGE_SIZE, false};
    const struct ph_cursor segments =
        ph_cursor_at(page, header->e_phoff, header->e_phnum * sizeof(ph_segment));
    *object = (struct ph_dso){.name = found->map->l_name,
                              .base = found->map->l_addr,
                              .segments = (const void *)segments.next,
                              .segment_count = header->e_phnum};
    return !segments.failed;
}

static bool find_loaded(void *address, struct ph_dso *object) {
    struct found_object found;
    if (find_object)
        return find_object(address, &found) == 0 && read_headers(&found, object);
    /* The loader's lock is recursive, so the only thread of a process cannot block on it. */
    return __libc_single_threaded && ph_dso_find(PH_ANYWHERE, ph_dso_contains, address, object);
}

const struct ph_module *ph_module_find(uintptr_t address, struct ph_dso *object) {
    ph_assert_held(&ph_stacks_lock);
    for (const struct ph_module *module = permanent; module; module = module->next) {
        if (ph_dso_contains(&module->object, (const void *)address)) {
            *object = module->object;
            return module;
        }
    }
    if (!find_loaded((void *)address, object))
        return NULL;
    const struct ph_build_id id = build_id_of(object);
    for (const struct ph_module *module = transient; module; module = module->next) {
        if (module->object.base == object->base && memcmp(&module->build_id, &id, sizeof id) == 0 &&
            strcmp(module->path + module->name_offset, object->name) == 0)
            return module;
    }
    return add(&transient, object, object->name);
}
