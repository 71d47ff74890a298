// With -DLIBRARY it stands for roctracer's ROCTx, which has no table. Without, it uses that.
#ifdef LIBRARY
int roctxRangePushA(const char *text) { return 5; }
int roctxRangePop(void) { return 6; }
#else
int hsa_init(void), roctxRangePushA(const char *), roctxRangePop(void);
int main(void) { return hsa_init() || roctxRangePushA("older") != 5 || roctxRangePop() != 6; }
#endif
