<!-- A quadruped of 1.5 kg with twelve STS3215 servos and an IMU. x is forward, and y is left.
     The legs are fl, fr, bl and br: front left to back right. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <visual>
    <headlight ambient="0.5 0.5 0.5" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8" height="48"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.95 0.95 0.95" rgb2="0.85 0.87 0.9" width="256" height="256"/>
    <material name="tiles" texture="tiles" texrepeat="4 4" texuniform="true"/>
  </asset>
  <default>
    <!-- Only the feet touch the floor: an episode ends before anything else would. -->
    <geom contype="0" conaffinity="0"/>
    <!-- The STS3215 at 7.4 V with its default P of 32, from the figures of Rhoban's BAM (model m1). The damping is
         the motor's back-EMF (0.549) and viscous friction (0.059), and holds it to about 5.4 rad/s. -->
    <joint armature="0.0284" damping="0.608" frictionloss="0.0524"/>
    <position kp="17.8" forcerange="-3.35 3.35" inheritrange="1"/>
    <default class="servo">
      <geom type="box" size="0.0226 0.0175 0.0124" mass="0.07" rgba="0.15 0.15 0.17 1"/>
      <default class="knee_servo">
        <geom size="0.0124 0.0175 0.0226" pos="0 0 -0.088" mass="0.055"/>
      </default>
    </default>
    <default class="hip">
      <joint axis="1 0 0" range="-0.7 0.7"/>
    </default>
    <default class="thigh">
      <joint axis="0 1 0" range="-0.8 2"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.1" size="0.009" mass="0.025" rgba="0.9 0.35 0.1 1"/>
    </default>
    <default class="knee">
      <joint axis="0 1 0" range="-2.5 -0.3"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.1" size="0.007" mass="0.02" rgba="0.6 0.62 0.66 1"/>
    </default>
    <default class="foot">
      <geom size="0.012" pos="0 0 -0.1" mass="0.005" contype="1" friction="0.8" rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" friction="0.8" material="tiles"/>
    <body name="trunk" pos="0 0 0.165">
      <freejoint/>
      <light mode="track" directional="true" pos="0 0 1" dir="0.05 0.15 -1" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
      <camera mode="track" pos="0.24 -0.5 0.12" xyaxes="0.903 0.43 0 -0.14 0.294 0.945"/>
      <!-- The frame, the four hip servos and the boards, and then the battery. -->
      <geom type="box" size="0.11 0.04 0.02" mass="0.6" rgba="0.9 0.35 0.1 1"/>
      <geom type="box" size="0.052 0.018 0.01" pos="0 0 0.03" mass="0.2" rgba="0.1 0.3 0.7 1"/>
      <geom type="box" size="0.004 0.025 0.008" pos="0.112 0 0.004" mass="0" rgba="0.1 0.3 0.7 1"/>
      <site name="imu"/>
      <body name="fl_hip" pos="0.1 0.045 0">
        <joint name="fl_hip" class="hip"/>
        <geom class="servo" pos="0 0.012 0"/>
        <body name="fl_thigh" pos="0 0.035 0">
          <joint name="fl_thigh" class="thigh"/>
          <geom class="thigh"/>
          <geom class="knee_servo"/>
          <body name="fl_shin" pos="0 0 -0.1">
            <joint name="fl_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="fl_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="fr_hip" pos="0.1 -0.045 0">
        <joint name="fr_hip" class="hip"/>
        <geom class="servo" pos="0 -0.012 0"/>
        <body name="fr_thigh" pos="0 -0.035 0">
          <joint name="fr_thigh" class="thigh"/>
          <geom class="thigh"/>
          <geom class="knee_servo"/>
          <body name="fr_shin" pos="0 0 -0.1">
            <joint name="fr_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="fr_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="bl_hip" pos="-0.1 0.045 0">
        <joint name="bl_hip" class="hip"/>
        <geom class="servo" pos="0 0.012 0"/>
        <body name="bl_thigh" pos="0 0.035 0">
          <joint name="bl_thigh" class="thigh"/>
          <geom class="thigh"/>
          <geom class="knee_servo"/>
          <body name="bl_shin" pos="0 0 -0.1">
            <joint name="bl_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="bl_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="br_hip" pos="-0.1 -0.045 0">
        <joint name="br_hip" class="hip"/>
        <geom class="servo" pos="0 -0.012 0"/>
        <body name="br_thigh" pos="0 -0.035 0">
          <joint name="br_thigh" class="thigh"/>
          <geom class="thigh"/>
          <geom class="knee_servo"/>
          <body name="br_shin" pos="0 0 -0.1">
            <joint name="br_knee" class="knee"/>
            <geom class="knee"/>
            <geom name="br_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="fl_hip" joint="fl_hip"/>
    <position name="fl_thigh" joint="fl_thigh"/>
    <position name="fl_knee" joint="fl_knee"/>
    <position name="fr_hip" joint="fr_hip"/>
    <position name="fr_thigh" joint="fr_thigh"/>
    <position name="fr_knee" joint="fr_knee"/>
    <position name="bl_hip" joint="bl_hip"/>
    <position name="bl_thigh" joint="bl_thigh"/>
    <position name="bl_knee" joint="bl_knee"/>
    <position name="br_hip" joint="br_hip"/>
    <position name="br_thigh" joint="br_thigh"/>
    <position name="br_knee" joint="br_knee"/>
  </actuator>
  <sensor>
    <gyro name="gyro" site="imu"/>
    <accelerometer name="accel" site="imu"/>
  </sensor>
  <keyframe>
    <key name="standing" qpos="0 0 0.165 1 0 0 0  0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4"
         ctrl="0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4  0 0.7 -1.4"/>
  </keyframe>
</mujoco>
