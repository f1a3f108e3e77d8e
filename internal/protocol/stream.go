package protocol

import (
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

// The longest message that each side reads.
const (
	MaxUpBytes   = 1 << 20
	MaxDownBytes = 64 << 20
)

const writeTimeout = 30 * time.Second

// Stream is one side of an agent's WebSocket. One goroutine may Receive, and any number Send.
type Stream[In, Out any] struct {
	conn    *websocket.Conn
	silence time.Duration
	sending sync.Mutex
}

// NewStream wraps a connection. Receive fails once the other side has been silent for so long.
func NewStream[In, Out any](conn *websocket.Conn, maxBytes int64, silence time.Duration) *Stream[In, Out] {
	s := &Stream[In, Out]{conn: conn, silence: silence}
	conn.SetReadLimit(maxBytes)
	conn.SetPongHandler(func(string) error { return s.heard() })
	return s
}

// AnswerPings makes this the side that is pinged. Receive then calls pinged with the other side's clock, which is zero if
// the ping had none. Only the goroutine that receives may call it.
func (s *Stream[In, Out]) AnswerPings(pinged func(clock time.Time)) {
	s.conn.SetPongHandler(nil)
	s.conn.SetPingHandler(func(payload string) error {
		// A pong that cannot be written shows as silence on the other side. Its deadline outlasts the next ping, which replaces it:
		// one that expired in between would wake the process for nothing.
		_ = s.conn.WriteControl(websocket.PongMessage, nil, time.Now().Add(s.silence))
		var clock time.Time
		if milliseconds, err := strconv.ParseInt(payload, 10, 64); err == nil {
			clock = time.UnixMilli(milliseconds)
		}
		pinged(clock)
		return s.heard()
	})
}

func (s *Stream[In, Out]) heard() error { return s.conn.SetReadDeadline(time.Now().Add(s.silence)) }

// SetSilence changes the limit. Only the goroutine that receives may call it.
func (s *Stream[In, Out]) SetSilence(silence time.Duration) { s.silence = silence }

// Receive waits for the next message.
func (s *Stream[In, Out]) Receive() (message In, err error) {
	if err := s.heard(); err != nil {
		return message, err
	}
	_, encoded, err := s.conn.ReadMessage()
	if err != nil {
		return message, err
	}
	// json.Unmarshal would scan the message twice more before it called this.
	if custom, ok := any(&message).(json.Unmarshaler); ok {
		err = custom.UnmarshalJSON(encoded)
	} else {
		err = json.Unmarshal(encoded, &message)
	}
	return message, err
}

// Send writes a message. If it cannot, it closes the stream, and Receive reports that.
func (s *Stream[In, Out]) Send(message Out) {
	encoded, err := json.Marshal(message)
	s.sending.Lock()
	defer s.sending.Unlock()
	if err != nil || s.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil || s.conn.WriteMessage(websocket.TextMessage, encoded) != nil {
		s.Close()
	}
}

// Ping sends a heartbeat with this side's clock, which the other side answers.
func (s *Stream[In, Out]) Ping() {
	_ = s.conn.WriteControl(websocket.PingMessage, strconv.AppendInt(nil, time.Now().UnixMilli(), 10), time.Now().Add(writeTimeout))
}

// Close ends the stream without waiting for the other side.
func (s *Stream[In, Out]) Close() {
	_ = s.conn.NetConn().SetWriteDeadline(time.Now())
	_ = s.conn.Close()
}
