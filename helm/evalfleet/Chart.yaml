apiVersion: v2
name: evalfleet
description: Scores policies on Gymnasium environments, on pools of evaluators that size themselves.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
