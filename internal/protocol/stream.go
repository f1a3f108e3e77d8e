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
	onClock func(time.Time)
	sending sync.Mutex
}

// NewStream wraps a connection. Receive fails once the other side has been silent for so long.
func NewStream[In, Out any](conn *websocket.Conn, maxBytes int64, silence time.Duration) *Stream[In, Out] {
	s := &Stream[In, Out]{conn: conn, silence: silence}
	conn.SetReadLimit(maxBytes)
	conn.SetPongHandler(func(string) error { return s.heard() })
	conn.SetPingHandler(func(payload string) error {
		if clock, err := strconv.ParseInt(payload, 10, 64); err == nil && s.onClock != nil {
			s.onClock(time.UnixMilli(clock))
		}
		// A pong that cannot be written shows as silence on the other side.
		_ = conn.WriteControl(websocket.PongMessage, nil, time.Now().Add(time.Second))
		return s.heard()
	})
	return s
}

func (s *Stream[In, Out]) heard() error { return s.conn.SetReadDeadline(time.Now().Add(s.silence)) }

// SetSilence changes the limit. Only the goroutine that receives may call it.
func (s *Stream[In, Out]) SetSilence(silence time.Duration) { s.silence = silence }

// OnClock has Receive call heard with the other side's clock at each ping. Only the goroutine that receives may call it.
func (s *Stream[In, Out]) OnClock(heard func(time.Time)) { s.onClock = heard }

// Receive waits for the next message.
func (s *Stream[In, Out]) Receive() (message In, err error) {
	if err := s.heard(); err != nil {
		return message, err
	}
	_, encoded, err := s.conn.ReadMessage()
	if err != nil {
		return message, err
	}
	err = json.Unmarshal(encoded, &message)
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
	_ = s.conn.SetWriteDeadline(time.Now())
	_ = s.conn.Close()
}
