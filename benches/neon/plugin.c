// A QEMU plugin that counts the AArch64 instructions that a program runs, and those of them that
// use vector registers. Debian has no header for plugins, so the few functions are declared here.

#include <inttypes.h>
#include <stdio.h>

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*translated)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*ran)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*exited)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
void *qemu_plugin_insn_haddr(const void *instruction);

int qemu_plugin_version = PLUGIN_VERSION;

static uint64_t all, vector;

// A block's two counts travel in the halves of its pointer.
static void ran(unsigned cpu, void *counts) {
  all += (uint32_t)(uintptr_t)counts;
  vector += (uintptr_t)counts >> 32;
}

static void translated(uint64_t id, void *block) {
  uintptr_t length = qemu_plugin_tb_n_insns(block), vectors = 0;
  for (size_t index = 0; index < length; index++) {
    const uint32_t *word = qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(block, index));
    // Bits 26 and 27 are both set in SIMD and floating-point operations, loads and stores.
    vectors += (*word >> 26 & 3) == 3;
  }
  qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, (void *)(vectors << 32 | length));
}

static void exited(uint64_t id, void *data) {
  fprintf(stderr, "%" PRIu64 " %" PRIu64 "\n", all, vector);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
  qemu_plugin_register_atexit_cb(id, exited, NULL);
  return 0;
}
