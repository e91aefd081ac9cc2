"""Every knob, declared once with its variable, its default and a line of help."""

from __future__ import annotations

import os

from naiad.knobs.descriptors import (
    base_knobs,
    env_bool,
    env_class,
    env_int,
    env_opt_bool,
    env_opt_str,
    env_seconds,
    env_size,
    env_str,
)
from naiad.knobs.hooks import Hook, HookChain
from naiad.knobs.tools import env_nvidia_tool


class build_knobs(base_knobs):
    cc = env_opt_str("CC", "C compiler for ahead-of-time builds")
    cudacrt_path = env_opt_str("TRITON_CUDACRT_PATH", "Folder of CUDA's crt headers")
    cudart_path = env_opt_str("TRITON_CUDART_PATH", "Folder of CUDA's runtime headers")
    impl: Hook | None = None

    @property
    def backend_dirs(self) -> set[str]:
        return {path for path in (self.cudacrt_path, self.cudart_path) if path}


class redis_knobs(base_knobs):
    key_format = env_str("TRITON_REDIS_KEY_FORMAT", "triton:{key}:{filename}", "Form of Redis keys")
    host = env_str("TRITON_REDIS_HOST", "localhost", "Host of the Redis cache")
    port = env_int("TRITON_REDIS_PORT", 6379, "Port of the Redis cache")
    password = env_opt_str("NAIAD_REDIS_PASSWORD", "Password of the Redis cache")


class cache_knobs(base_knobs):
    home_dir = env_str(
        "TRITON_HOME",
        lambda _: os.path.expanduser("~/"),
        "Folder that holds `.triton`",
        shown="`~`",
    )
    dir = env_str(
        "TRITON_CACHE_DIR",
        lambda cache: cache.get_triton_dir("cache"),
        "Folder of the disk cache",
        shown="`<home>/.triton/cache`",
    )
    dump_dir = env_str(
        "TRITON_DUMP_DIR",
        lambda cache: cache.get_triton_dir("dump"),
        "Folder of dumped stages",
        shown="`<home>/.triton/dump`",
    )
    override_dir = env_str(
        "TRITON_OVERRIDE_DIR",
        lambda cache: cache.get_triton_dir("override"),
        "Folder of stages that replace the compiler's",
        shown="`<home>/.triton/override`",
    )
    manager_class = env_class(
        "TRITON_CACHE_MANAGER", "CacheManager", "`CacheManager` that stores kernels"
    )
    remote_manager_class = env_class(
        "TRITON_REMOTE_CACHE_BACKEND",
        "RemoteCacheBackend",
        "`RemoteCacheBackend` that shares kernels",
    )
    size_limit = env_size(
        "NAIAD_CACHE_SIZE",
        1 << 30,
        "Bytes that the disk cache may take; 0 for no bound",
        shown="`1G`",
    )
    wait = env_seconds(
        "NAIAD_CACHE_WAIT", 30, "Seconds to wait for another process that compiles the same kernel"
    )
    remote_timeout = env_seconds(
        "NAIAD_REMOTE_CACHE_TIMEOUT",
        2,
        "Seconds that the remote cache has to find or store a kernel",
    )

    def get_triton_dir(self, dirname: str) -> str:
        return os.path.join(self.home_dir, ".triton", dirname)


def _spare_cores(_: base_knobs) -> int:
    """The ranks that `torchrun` starts on one machine share its cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = (cores or 1) // max(int(ranks) if ranks.isdecimal() else 1, 1)
    return max(min(share, 16) - 1, 0)


class compilation_knobs(base_knobs):
    override = env_bool("TRITON_KERNEL_OVERRIDE", help="Take stages from `cache.override_dir`")
    dump_ir = env_bool("TRITON_KERNEL_DUMP", help="Write each stage to `cache.dump_dir`")
    dump_ir_extract_di_local_variables = env_bool(
        "LLVM_EXTRACT_DI_LOCAL_VARIABLES", help="No effect: binaries describe no local variables"
    )
    store_binary_only = env_bool(
        "TRITON_STORE_BINARY_ONLY", help="Cache only the binary and its metadata"
    )
    always_compile = env_bool("TRITON_ALWAYS_COMPILE", help="Never take a kernel from the cache")
    use_ir_loc = env_opt_str(
        "USE_IR_LOC", "`ttir` or `ttgir`: report that stage's lines, not Python's"
    )
    enable_asan = env_bool("TRITON_ENABLE_ASAN", help="Make a load out of bounds an error")
    disable_line_info = env_bool(
        "TRITON_DISABLE_LINE_INFO", help="Leave source lines out of binaries"
    )
    front_end_debugging = env_bool(
        "TRITON_FRONT_END_DEBUGGING", help="Keep the compiler's frames in tracebacks"
    )
    allow_non_constexpr_globals = env_bool(
        "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", help="Let kernels read plain global values"
    )
    instrumentation_mode = env_str(
        "TRITON_INSTRUMENTATION_MODE", "", "Mode to compile for; the profiler sets it", latched=True
    )
    workers = env_int(
        "NAIAD_COMPILE_WORKERS",
        _spare_cores,
        "Processes that may help to compile an autotuner's configurations",
        shown="this rank's cores less one, up to 15",
    )
    listener: Hook | None = None


class autotuning_knobs(base_knobs):
    cache = env_bool("TRITON_CACHE_AUTOTUNING", help="Keep tuning results in the disk cache")
    print = env_bool("TRITON_PRINT_AUTOTUNING", help="Print each tuning's result")
    progress = env_bool("NAIAD_PROGRESS", True, "Show a bar on a terminal while compiling")
    listener: Hook | None = None


class runtime_knobs(base_knobs):
    interpret = env_bool("TRITON_INTERPRET", help="Run kernels as Python")
    debug = env_bool("TRITON_DEBUG", help="Compile `device_assert` in", latched=True)
    override_arch = env_opt_str("TRITON_OVERRIDE_ARCH", "Architecture to compile for")
    simulate = env_opt_str("NAIAD_SIMULATE", "GPU to simulate for launches on host tensors")

    jit_cache_hook: Hook | None = None
    jit_post_compile_hook: Hook | None = None
    add_stages_inspection_hook: Hook | None = None

    def __init__(self) -> None:
        self.launch_enter_hook = HookChain()
        self.launch_exit_hook = HookChain(reversed=True)
        self.kernel_load_start_hook = HookChain()
        self.kernel_load_end_hook = HookChain(reversed=True)


class language_knobs(base_knobs):
    fp32_default = env_opt_str("TRITON_F32_DEFAULT", "Default `input_precision` of `dot`")
    default_fp_fusion = env_bool("TRITON_DEFAULT_FP_FUSION", True, "Default of `enable_fp_fusion`")


class nvidia_knobs(base_knobs):
    ptxas = env_nvidia_tool("PTXAS", "ptxas")
    ptxas_blackwell = env_nvidia_tool("PTXAS_BLACKWELL", "ptxas")
    cuobjdump = env_nvidia_tool("CUOBJDUMP", "cuobjdump")
    nvdisasm = env_nvidia_tool("NVDISASM", "nvdisasm")
    dump_nvptx = env_bool("NVPTX_ENABLE_DUMP", help="Print the PTX")
    disable_ptxas_opt = env_bool("DISABLE_PTXAS_OPT", help="Run `ptxas` without optimisation")
    ptxas_options = env_opt_str("PTXAS_OPTIONS", "More arguments for `ptxas`")
    mock_ptx_version = env_opt_str("TRITON_MOCK_PTX_VERSION", "Version to assume of `ptxas`")
    dump_ptxas_log = env_bool("TRITON_DUMP_PTXAS_LOG", help="Print what `ptxas` reports")
    libdevice_path = env_opt_str("TRITON_LIBDEVICE_PATH", "Path of libdevice's bitcode")
    libcuda_path = env_opt_str("TRITON_LIBCUDA_PATH", "Folder of `libcuda.so`")


class amd_knobs(base_knobs):
    """These are for the package naiad-amd, and have no effect without it."""

    use_buffer_ops = env_bool("AMDGCN_USE_BUFFER_OPS", True, "Use buffer loads and stores")
    use_buffer_atomics = env_bool("AMDGCN_USE_BUFFER_ATOMICS", True, "Use buffer atomics")
    buffer_ops_analyze_small_tensor_range = env_bool(
        "AMDGCN_ANALYZE_SMALL_TENSOR_RANGE", help="Prove offset ranges for small tensors too"
    )
    dump_amdgcn = env_bool("AMDGCN_ENABLE_DUMP", help="Print the assembly")
    libhip_path = env_opt_str("TRITON_LIBHIP_PATH", "Path of `libamdhip64.so`")
    use_block_pingpong = env_opt_bool(
        "TRITON_HIP_USE_BLOCK_PINGPONG", "Alternate waves between memory and dots"
    )
    use_in_thread_transpose = env_opt_bool(
        "TRITON_HIP_USE_IN_THREAD_TRANSPOSE", "Transpose dot operands in registers"
    )
    use_async_copy = env_opt_bool("TRITON_HIP_USE_ASYNC_COPY", "Copy straight into LDS")
    scalarize_packed_fops = env_bool(
        "AMDGCN_SCALARIZE_PACKED_FOPS", help="Split packed float instructions"
    )
    dump_mir = env_opt_str("TRITON_DUMP_MIR", "Folder to write machine IR to")
    swap_mir = env_opt_str("TRITON_SWAP_MIR", "Folder to read machine IR from")


class proton_knobs(base_knobs):
    """These are for the package naiad-profiler, and have no effect without it."""

    disable = env_bool("TRITON_PROTON_DISABLE", help="Turn the profiler off")
    cupti_lib_dir = env_opt_str("TRITON_CUPTI_LIB_PATH", "Folder of CUPTI")
    profile_buffer_size = env_int(
        "TRITON_PROFILE_BUFFER_SIZE", 64 << 20, "Bytes in the profiler's buffer"
    )
    enable_nvtx = env_bool("TRITON_ENABLE_NVTX", True, "Record NVTX ranges")
    enable_hw_trace = env_bool("TRITON_ENABLE_HW_TRACE", help="Use hardware tracing")
