package bmc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

const simulatorConfig = `name "test"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_callback md5
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "./chassis"
user 2 true "admin" "%s" admin 4 md5
`

const simulatorCommands = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`

const chassisScript = `#!/bin/bash
case "$1 $2" in
  "get power") echo "power:$(cat power)" ;;
  "set power") echo "$3" >power; cp boot booted ;;
  "get boot") echo "boot:$(cat boot)" ;;
  "set boot") [ -e forgetful ] || echo "$3" >boot ;;
esac
`

func freeUDPPort(t *testing.T) int {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).Port
}

func TestIPMIAgainstOpenIPMISimulator(t *testing.T) {
	testenv.Need(t, "ipmi_sim")
	dir, port := t.TempDir(), freeUDPPort(t)
	target := targetAt(t, fmt.Sprint("127.0.0.1:", port))
	expectFault(t, target, api.ReasonBMCUnreachable, "connection refused")

	for name, content := range map[string]string{
		"lan.conf": fmt.Sprintf(simulatorConfig, port, password), "commands": simulatorCommands, "chassis": chassisScript, "power": "0\n", "boot": "none\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	simulator := exec.CommandContext(t.Context(), testenv.Tool(t, "ipmi_sim"), "-n", "-c", "lan.conf", "-f", "commands", "-s", dir)
	simulator.Dir = dir
	if err := simulator.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = simulator.Wait() })

	client := New(target)
	testenv.Eventually(t, "the simulator answers", func() error {
		_, err := client.State(t.Context())
		return err
	})
	switchOnAndOff(t, client, func() bool {
		power, _ := os.ReadFile(filepath.Join(dir, "power"))
		return strings.HasPrefix(string(power), "1")
	})
	bootsOverIPMI(t, client, dir)
	// The simulator has room for 63 sessions.
	for range 100 {
		if _, err := client.State(t.Context()); err != nil {
			t.Fatal(err)
		}
	}

	wrongPassword, wrongUser := target, target
	wrongPassword.Password, wrongUser.Username = "guess", "nobody"
	expectFault(t, wrongPassword, api.ReasonBadCredentials, "refused")
	expectFault(t, wrongUser, api.ReasonBadCredentials, "refused")
}

func bootsOverIPMI(t *testing.T, client *Client, dir string) {
	expect := func(file, want string) {
		t.Helper()
		if got, _ := os.ReadFile(filepath.Join(dir, file)); strings.TrimSpace(string(got)) != want {
			t.Errorf("%s is %q, want %s", file, got, want)
		}
	}
	if abilities, err := client.Abilities(t.Context()); err != nil || abilities.Media || abilities.MACs != nil {
		t.Errorf("%+v, %v", abilities, err)
	}
	expectRefusal(t, client.BootOnce(t.Context(), "http://127.0.0.1/"+secret+".iso"), "no virtual media")
	if err := errors.Join(client.BootOnce(t.Context(), ""), client.EndBoot(t.Context())); err != nil {
		t.Fatal(err)
	}
	expect("booted", "pxe")
	expect("power", "1")
	if err := client.BootOnce(t.Context(), ""); !errors.Is(err, ErrAlreadyOn) {
		t.Error(err)
	}
	expect("boot", "none")

	if _, err := client.Set(t.Context(), api.PowerOff); errors.Join(err, os.WriteFile(filepath.Join(dir, "forgetful"), nil, 0o600)) != nil {
		t.Fatal(err)
	}
	expectRefusal(t, client.BootOnce(t.Context(), ""), "did not keep it")
	expect("power", "0")
}

func TestIPMIAsksForLegacyBootOnlyWhereTheBMCHasIt(t *testing.T) {
	for old, want := range map[types.BootOptionParam_BootFlags]types.BIOSBootType{
		{}:                     types.BIOSBootTypeEFI,
		{BootFlagsValid: true}: types.BIOSBootTypeLegacy,
		{BootFlagsValid: true, BIOSBootType: types.BIOSBootTypeEFI}: types.BIOSBootTypeEFI,
	} {
		if got := bootMode(old); got != want {
			t.Errorf("after %+v: %v", old, got)
		}
	}
}
