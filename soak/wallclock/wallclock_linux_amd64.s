#include "textflag.h"

GLOBL original<>(SB), NOPTR, $8

// shifted is clock_gettime, in C's calling convention: DI has the clock, and SI the timespec.
TEXT shifted<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ DI
	PUSHQ SI
	PUSHQ SI // keeps the stack aligned
	MOVQ  original<>(SB), AX
	CALL  AX
	POPQ  SI
	POPQ  SI
	POPQ  DI
	TESTL DI, DI // CLOCK_REALTIME is 0
	JNE   done
	MOVQ  ·seconds(SB), CX
	ADDQ  CX, 0(SI)

done:
	RET

TEXT ·redirect(SB), NOSPLIT, $0-1
	MOVQ  runtime·vdsoClockgettimeSym(SB), AX
	TESTQ AX, AX
	SETNE ret+0(FP)
	JEQ   none
	MOVQ  AX, original<>(SB)
	LEAQ  shifted<>(SB), AX
	MOVQ  AX, runtime·vdsoClockgettimeSym(SB)

none:
	RET
