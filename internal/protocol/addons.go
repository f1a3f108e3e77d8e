package protocol

import "net/netip"

// AddOnFile is a file that a host holds for the pods of an add-on.
type AddOnFile struct {
	// Name is the file's name in the Release, a hyphen, and a version that is the same on all architectures.
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// AddOns are the steward's orders about them. The zero value orders nothing.
type AddOns struct {
	Metrics AddOn `json:"metrics,omitzero"`
	Ingress AddOn `json:"ingress,omitzero"`
}

// AddOn is the order about one.
type AddOn struct {
	// Program is the Name of the AddOnFile to run. Definitions is that of the Gateway API's, if the Release has them.
	Program     string  `json:"program,omitempty"`
	Definitions string  `json:"definitions,omitempty"`
	Ports       []int32 `json:"ports,omitempty"`
	Remove      bool    `json:"remove,omitempty"`
}

// AddOnReport is one add-on as the steward finds it. Without a Reason it has not looked yet.
type AddOnReport struct {
	// Program is that of the order which this is about.
	Program string `json:"program,omitempty"`
	// Reason is api.ReasonReady, ReasonProgressing or ReasonRefused, or ReasonGivenWay.
	Reason    string       `json:"reason,omitempty"`
	Message   string       `json:"message,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// ReasonGivenWay means that the tenant runs its own.
const ReasonGivenWay = "GivenWay"
