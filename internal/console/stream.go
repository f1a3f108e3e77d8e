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
func (c *Console) streamChanges(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	if r.Method == http.MethodHead {
		return
	}
	reader := c.site.addReader()
	defer c.site.removeReader(reader)
	response := http.NewResponseController(w)
	for {
		encoded, err := json.Marshal(c.site.read(reader))
		if err != nil || response.SetWriteDeadline(time.Now().Add(stall)) != nil {
			return
		}
		if _, err := fmt.Fprintf(w, "retry: 1000\ndata: %s\n\n", encoded); err != nil || response.Flush() != nil {
			return
		}
		time.Sleep(pace)
		select {
		case <-reader.wake:
		case <-r.Context().Done():
			return
		}
	}
}
