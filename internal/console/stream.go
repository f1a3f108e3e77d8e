package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	// pace is the least time between two messages. What changes meanwhile is sent once, as it then is.
	pace = 250 * time.Millisecond
	// stall is how long a page may leave a message unread. It then connects again.
	stall = time.Minute
)

// streamChanges sends the whole site, and then what changes, as server-sent events.
// It also speaks when nothing changes, so that a page can tell a quiet site from a link that has stopped.
func (c *Console) streamChanges(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	if r.Method == http.MethodHead {
		return
	}
	reader := c.site.addReader()
	defer c.site.removeReader(reader)
	response := http.NewResponseController(w)
	opened, life := time.Now(), c.config.Patience/2
	for {
		age := time.Since(opened)
		next := c.site.read(reader)
		next.Age, next.Life = age.Milliseconds(), life.Milliseconds()
		encoded, err := json.Marshal(next)
		if err != nil || response.SetWriteDeadline(time.Now().Add(stall)) != nil {
			return
		}
		if _, err := fmt.Fprintf(w, "data: %s\n\n", encoded); err != nil || response.Flush() != nil {
			return
		}
		time.Sleep(pace)
		select {
		case <-reader.wake:
		case <-time.After(life/4 - pace):
		case <-r.Context().Done():
			return
		}
	}
}
