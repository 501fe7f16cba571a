/* Spells out the parameters and arguments of a call with any number of them. */
/* EACH_3(F) is F(0), F(1), F(2). */
#define EACH_1(F) F(0)
#define EACH_2(F) EACH_1(F), F(1)
#define EACH_3(F) EACH_2(F), F(2)
#define EACH_4(F) EACH_3(F), F(3)
#define EACH_5(F) EACH_4(F), F(4)
#define EACH_6(F) EACH_5(F), F(5)
#define EACH_7(F) EACH_6(F), F(6)
#define EACH_8(F) EACH_7(F), F(7)
#define EACH_9(F) EACH_8(F), F(8)
#define EACH_10(F) EACH_9(F), F(9)
#define EACH_11(F) EACH_10(F), F(10)
#define EACH_12(F) EACH_11(F), F(11)
#define EACH_13(F) EACH_12(F), F(12)
#define EACH_14(F) EACH_13(F), F(13)
#define PARAMETER(i) word a##i
#define ARGUMENT(i) a##i
#define INVOKE(function, arity, F) ((word (*)(EACH_##arity(PARAMETER)))(function))(EACH_##arity(F))
