/* The highest x86-64 level that this processor runs: 4 (AVX-512), 3 (AVX2) or 0. */
void iso_cpu_level(int *level) {
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
    *level = __builtin_cpu_supports("x86-64-v4") ? 4 : __builtin_cpu_supports("x86-64-v3") ? 3 : 0;
#elif defined(__x86_64__) && defined(__GNUC__)
    *level = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") ? 3 : 0;
#else
    *level = 0;
#endif
}
