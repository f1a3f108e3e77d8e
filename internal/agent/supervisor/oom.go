package supervisor

import (
	"fmt"
	"os"
	"strconv"
)

// OOMScore keeps the kernel from killing a program while there is a pod to kill: a Guaranteed one has -997, and a sandbox -998.
const OOMScore = -999

// Protect gives a process OOMScore, which its later children inherit. A host without CAP_SYS_RESOURCE refuses,
// but there no pod can be given a lower score either.
func Protect(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(OOMScore)), 0)
}
