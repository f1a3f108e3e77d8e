package app

import (
	"math"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const (
	sshPort    = 22
	firstSpare = 1025
)

// target is what a published port leads to. Its scope may change while it keeps its number.
type target struct{ service, port string }

func targetOf(port protocol.PublishedPort) target { return target{port.Service, port.ServicePort} }

// number gives each wanted port, which comes with its container's number, a number on the front. One that is held keeps its own.
// The others, in order, get the container's unless that is 22 or taken, and then the lowest free one from 1025.
// A port for which none is left is not in the result.
func number(held, wanted []protocol.PublishedPort, unavailable func(protocol.Port) bool) []protocol.PublishedPort {
	kept := map[target]protocol.Port{}
	for _, port := range held {
		kept[targetOf(port)] = port.Port
	}
	taken := map[protocol.Port]bool{}
	for _, port := range wanted {
		if own, ok := kept[targetOf(port)]; ok {
			taken[own] = true
		}
	}
	isFree := func(port protocol.Port) bool { return port.Number != sshPort && !taken[port] && !unavailable(port) }
	// Nothing is freed from here on, so each search carries on where the last one ended.
	searched := map[api.Protocol]int{}

	var numbered []protocol.PublishedPort
	for _, port := range wanted {
		own, ok := kept[targetOf(port)]
		if !ok {
			own, ok = port.Port, isFree(port.Port)
		}
		for ; !ok && firstSpare+searched[own.Protocol] <= math.MaxUint16; searched[own.Protocol]++ {
			own.Number = uint16(firstSpare + searched[own.Protocol])
			ok = isFree(own)
		}
		if ok {
			port.Port, taken[own] = own, true
			numbered = append(numbered, port)
		}
	}
	return numbered
}
