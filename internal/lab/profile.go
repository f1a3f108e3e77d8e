package lab

import (
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// profileOnSignal writes a profile of the daemon's CPU to logs/daemon.pprof, from one SIGUSR1 to the next.
// A simulation shares its cores with the manager, so a benchmark needs to know where both spend them.
func (l *Lab) profileOnSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	for range signals {
		file, err := os.Create(l.data("logs", "daemon.pprof"))
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			log.Printf("profiling: %v", err)
		}
		<-signals
		pprof.StopCPUProfile()
		_ = file.Close()
	}
}
