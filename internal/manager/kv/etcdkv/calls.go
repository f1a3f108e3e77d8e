package etcdkv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"

	"github.com/muster/muster/internal/manager/kv"
)

// What members ask of each other besides etcd's own traffic.
const (
	pulsePath  = "/muster/pulse"
	removePath = "/muster/remove"
)

type pulse struct {
	ID      uint64 `json:"id"`
	Leader  uint64 `json:"leader"`
	Applied uint64 `json:"applied"`
}

func pulseOf(server *etcdserver.EtcdServer) pulse {
	return pulse{ID: uint64(server.MemberID()), Leader: server.Lead(), Applied: server.AppliedIndex()}
}

type removal struct {
	Left    []kv.Server `json:"left"`
	Refusal *kv.Refusal `json:"refusal"`
	Error   string      `json:"error"`
}

func (m *Embedded) peerHandler() http.Handler {
	server, mux := m.etcd.Server, http.NewServeMux()
	mux.Handle("/", etcdhttp.NewPeerHandler(server.Logger(), server))
	mux.HandleFunc("POST "+pulsePath, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(pulseOf(server)) })
	mux.HandleFunc("POST "+removePath, func(w http.ResponseWriter, r *http.Request) {
		left, err := m.Remove(r.Context(), r.FormValue("name"))
		answer := removal{Left: left}
		if err != nil && !errors.As(err, &answer.Refusal) {
			answer.Error = err.Error()
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
	return mux
}

// ask returns the zero pulse if nobody answers.
func (p *peers) ask(ctx context.Context, address string) pulse {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	answer, _ := call[pulse](ctx, p.client, peerURL(address)+pulsePath)
	return answer
}

// remove has the first of the voters that follows a leader remove a member.
func (p *peers) remove(ctx context.Context, voters []string, name string) ([]kv.Server, error) {
	for _, address := range voters {
		if p.ask(ctx, address).Leader == 0 {
			continue
		}
		answer, err := call[removal](ctx, p.client, peerURL(address)+removePath+"?name="+url.QueryEscape(name))
		switch {
		case answer.Refusal != nil:
			return nil, answer.Refusal
		case answer.Error != "":
			return nil, errors.New(answer.Error)
		}
		return answer.Left, err
	}
	return nil, fmt.Errorf("no other voting member answers, so %s cannot go", name)
}

func call[Answer any](ctx context.Context, client *http.Client, target string) (answer Answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, nil)
	if err != nil {
		return answer, err
	}
	response, err := client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
