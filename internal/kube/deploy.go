package kube

import (
	"fmt"
	"strconv"
)

// DeployVariable is Istio's switch, in the control plane's environment, for deploying Gateways.
const DeployVariable = "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER"

// DeploysGateways reads the value of DeployVariable, which may be empty.
func DeploysGateways(value string) (bool, error) {
	if value == "" {
		return true, nil
	}
	deploys, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%s must be true or false, not %q", DeployVariable, value)
	}
	return deploys, nil
}
