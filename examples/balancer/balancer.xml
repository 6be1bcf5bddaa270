<!-- A two-wheeled balancer of 1 kg: two geared 12 V motors with encoders, and an MPU6050. x is forward, and y is left. -->
<mujoco model="balancer">
  <option timestep="0.005" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.5 0.5 0.5" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8" height="48"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.95 0.95 0.95" rgb2="0.85 0.87 0.9" width="256" height="256"/>
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true"/>
  </asset>
  <default>
    <!-- Only the tyres touch the floor: an episode ends before anything else would. -->
    <geom contype="0" conaffinity="0" mass="0"/>
    <default class="wheel">
      <!-- The rotor's inertia and the friction, as they are felt through a 30:1 gearbox. -->
      <joint axis="0 1 0" armature="6e-4" damping="5e-4" frictionloss="0.015"/>
      <geom type="cylinder" size="0.034 0.013" zaxis="0 1 0" mass="0.045" rgba="0.15 0.15 0.17 1"/>
    </default>
    <default class="tread">
      <geom type="sphere" size="0.034" contype="1" friction="0.9" group="3"/>
    </default>
    <default class="spoke">
      <geom type="box" size="0.024 0.0135 0.004" rgba="0.95 0.75 0.1 1"/>
    </default>
    <!-- The control is the H-bridge's duty. The motor stalls at 0.4 N m and runs free at 330 rpm, so its torque is
         0.4 duty - 0.0115 speed. -->
    <general ctrlrange="-1 1" gainprm="0.4" biastype="affine" biasprm="0 0 -0.0115"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" friction="0.9" material="tiles"/>
    <body name="chassis" pos="0 0 0.034">
      <freejoint/>
      <light mode="track" directional="true" pos="0 0 1" dir="0.05 0.15 -1" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
      <camera mode="track" pos="0.2 -0.42 0.22" xyaxes="0.903 0.43 0 -0.15 0.315 0.937"/>
      <geom name="motors" type="cylinder" size="0.0185 0.068" zaxis="0 1 0" mass="0.34" rgba="0.6 0.62 0.66 1"/>
      <geom name="deck" type="box" size="0.04 0.068 0.002" pos="0 0 0.023" mass="0.12" rgba="0.9 0.35 0.1 1"/>
      <geom name="boards" type="box" size="0.027 0.035 0.012" pos="0 0 0.04" mass="0.1" rgba="0.05 0.45 0.55 1"/>
      <geom type="capsule" fromto="0 0.058 0.023 0 0.058 0.11" size="0.004" mass="0.02" rgba="0.6 0.62 0.66 1"/>
      <geom type="capsule" fromto="0 -0.058 0.023 0 -0.058 0.11" size="0.004" mass="0.02" rgba="0.6 0.62 0.66 1"/>
      <geom name="shelf" type="box" size="0.04 0.068 0.002" pos="0 0 0.112" mass="0.1" rgba="0.9 0.35 0.1 1"/>
      <geom name="battery" type="box" size="0.018 0.052 0.012" pos="0 0 0.126" mass="0.2" rgba="0.1 0.3 0.7 1"/>
      <site name="imu" pos="0 0 0.03"/>
      <body name="left_wheel" pos="0 0.085 0">
        <joint name="left" class="wheel"/>
        <geom class="wheel"/>
        <geom class="tread"/>
        <geom class="spoke"/>
      </body>
      <body name="right_wheel" pos="0 -0.085 0">
        <joint name="right" class="wheel"/>
        <geom class="wheel"/>
        <geom class="tread"/>
        <geom class="spoke"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <general name="left_motor" joint="left"/>
    <general name="right_motor" joint="right"/>
  </actuator>
  <sensor>
    <gyro name="gyro" site="imu"/>
    <accelerometer name="accel" site="imu"/>
    <jointpos name="left" joint="left"/>
    <jointpos name="right" joint="right"/>
  </sensor>
</mujoco>
