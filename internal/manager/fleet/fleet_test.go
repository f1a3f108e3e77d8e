package fleet

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// secondsUntilSilent has the agents of so many awaited hosts connect five seconds apart, and one more host's never.
func secondsUntilSilent(t *testing.T, arrivals int) (seconds int) {
	synctest.Test(t, func(*testing.T) {
		f := New(Config{Heartbeat: 5 * time.Second})
		for n := range arrivals {
			f.Presence(fmt.Sprint("h", n))
		}
		for ; f.Presence("dead").Liveness != Silent; seconds++ {
			if seconds%5 == 0 && seconds/5 < arrivals {
				f.attach(&session{host: fmt.Sprint("h", seconds/5)})
			}
			time.Sleep(time.Second)
		}
	})
	return seconds
}

func TestAHostIsNotJudgedWhileOthersStillArrive(t *testing.T) {
	for arrivals, want := range map[int]int{0: 30, 3: 30, 6: 35, 13: 70, 1000: 150} {
		if got := secondsUntilSilent(t, arrivals); got != want {
			t.Errorf("with %d arrivals a host is silent after %d s, want %d", arrivals, got, want)
		}
	}
}
